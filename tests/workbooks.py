"""The least that makes a workbook of each format, from rows of text and numbers."""

import struct
import zipfile

import openpyxl
import xlwt


def cells(rows):
    return [(r, c, cell) for r, row in enumerate(rows) for c, cell in enumerate(row)]


def write_xlsx(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


def write_xls(path, rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for cell in cells(rows):
        sheet.write(*cell)
    book.save(path)


def write_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def write_ods(path, rows):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p>'
        return f'<table:table-cell office:value-type="float" office:value="{value}">'

    lines = ("".join(f"{cell(value)}</table:table-cell>" for value in row) for row in rows)
    table = "".join(f"<table:table-row>{line}</table:table-row>" for line in lines)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {spaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="data">{table}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    members = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet"}
    write_zip(path, members | {"META-INF/manifest.xml": "<manifest/>", "content.xml": content})


def write_xlsb(path, rows):
    """Records are numbered as in Microsoft's specification MS-XLSB."""

    def record(kind, body=b""):
        number = [kind] if kind < 128 else [kind % 128 + 128, kind // 128]
        return bytes([*number, len(body)]) + body

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    extent = struct.pack("<4I", 0, len(rows) - 1, 0, max(map(len, rows)) - 1)
    sheet = record(129) + record(148, extent) + record(145)
    for row, column, value in cells(rows):
        if column == 0:
            sheet += record(0, struct.pack("<I", row) + bytes(13))
        place = struct.pack("<2I", column, 0)
        if isinstance(value, str):
            sheet += record(6, place + text(value))
        else:
            sheet += record(5, place + struct.pack("<d", value))
    listed = record(156, struct.pack("<2I", 0, 1) + text("rId1") + text("data"))
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def link(kind, target):
        attributes = f'Id="rId1" Type="{office}/{kind}" Target="{target}"'
        return f"<Relationships><Relationship {attributes}/></Relationships>"

    members = {
        "_rels/.rels": link("officeDocument", "xl/workbook.bin"),
        "xl/workbook.bin": record(131) + record(143) + listed + record(144) + record(132),
        "xl/_rels/workbook.bin.rels": link("worksheet", "worksheets/sheet1.bin"),
        "xl/worksheets/sheet1.bin": sheet + record(146) + record(130),
    }
    write_zip(path, members)


WRITERS = {
    ".xlsx": write_xlsx,
    ".xlsm": write_xlsx,
    ".xlsb": write_xlsb,
    ".xls": write_xls,
    ".ods": write_ods,
}

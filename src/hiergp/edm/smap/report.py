"""The report of a fit."""


def overview(fit):  # type: ignore[no-untyped-def]
    return fit.overview()


def sections(fit):  # type: ignore[no-untyped-def]
    return fit.sections()

"""The real data sets in ../shared/data, and the columns that a user would name for each."""

from pathlib import Path

import pandas as pd

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

MICE = {"y": "volume_mm3", "time": "day", "group": "mouse"}
COHORTS = {
    "theophylline": {"y": "concentration", "time": "hour", "group": "subject"},
    "soybean": {"y": "weight", "time": "day", "group": "plot", "arm": "variety"},
    "chickweight": {"y": "weight_g", "time": "day", "group": "chick", "arm": "diet"},
    "milk": {"y": "protein", "time": "week", "group": "cow", "arm": "diet"},
    "colorectal_trial": {"y": "size_cm", "time": "year", "group": "patient", "arm": "arm"},
    "pbcseq": {"y": "bili", "time": "day", "group": "patient", "arm": "trt"},
    "mouse_breast": MICE,
    "mouse_melanoma": MICE | {"arm": "arm"},
    "mouse_vismodegib": MICE | {"arm": "arm"},
    "mouse_paxalisib_temozolomide": MICE | {"arm": "arm"},
    "laleh2022_lesions": MICE | {"group": "patient", "arm": "arm"},
    "pdx_breast": MICE | {"arm": "arm"},
}

PLANKTON = ["Cy", "Gr1", "Gr2", "Di1", "Di2", "Go1", "Go2", "Cr1", "Cr2", "Mi", "He", "Om", "Pr"]
REEF_FISH = ["Trachurus.japonicus", "Pseudolabrus.sieboldi", "Tridentiger.trigonocephalus"]
SURVEYS = {
    "gray_whales": {"y": "count", "time": "year"},
    "veilleux": {"y": ["paramecium", "didinium"], "time": "sample"},
    "harbor_seals": {"y": "count", "time": "year", "group": "region"},
    "shrimp": {"y": "cpue", "time": "year", "group": "zone"},
    "trawl": {
        "y": ["shortfin_squid", "longfin_squid", "silver_hake"],
        "time": "YEAR",
        "group": "REGION",
    },
    "becks_2005": {
        "y": ["predator_abundance", "prey1_abundance", "prey2_abundance"],
        "time": "time",
        "group": ["dilution", "replicate"],
    },
    "maizuru_fish": {"y": REEF_FISH, "time": "date", "season": 24},
    "rockfish_survey": {"y": "shortbelly", "time": "year", "group": "station", "effort": "hauls"},
    "gpdd": {"y": "abundance", "time": "step", "group": "series"},
    "lake_zurich": {"y": PLANKTON, "time": ["year", "month"], "season": 12},
    "fish_stocks": {"y": "cpue", "time": "year", "group": "stock", "catch": "catch"},
}


def read(name):
    return pd.read_csv(DATA / f"{name}.csv")

import csv

from support import PRELUDE, strict_json

LAYER = PRELUDE + "from stepscope.compat import neuralqx as nqx\n"
ON = {"NQX_PROFILE": "1", "NQX_PROFILE_DIR": "out", "NQX_PROFILE_RUN_ID": "a"}


def summary(folder, rank=0):
    return strict_json((folder / f"summary_rank{rank:06d}.json").read_text())


def trace(folder, rank=0):
    return strict_json((folder / f"trace_rank{rank:06d}.json").read_text())


def slices(folder):
    return [event for event in trace(folder)["traceEvents"] if event["ph"] == "X"]


def metrics(folder):
    with (folder / "metrics_rank000000.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def nodes(node, path=""):
    """Each section's statistics, by its path."""
    found = {}
    for child in node["children"]:
        label = path + ":".join(filter(None, (child["cat"], child["name"])))
        found |= {label: child["stats"], **nodes(child, label + "/")}
    return found


def calls(document, key="calls"):
    return {path: stats[key] for path, stats in nodes(document["root"]).items()}

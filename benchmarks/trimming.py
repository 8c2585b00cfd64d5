"""How many critical signals of failing CI logs `run` keeps, beside a plain tail of the same budget.

Takes an archive or folder with one folder for each log, holding raw.log and ground_truth.json.
"""

import argparse
import json
from pathlib import Path

from support.harness import machine, print_table, sandbox, unpacked

BUDGET = 4000

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    rows = []
    with unpacked(parser.parse_args().logs) as folders, sandbox() as box:
        for folder in folders:
            truth = json.loads((folder / "ground_truth.json").read_text("utf-8"))
            signals = [
                str(s.get("value") or s["file"])
                for s in truth["required_signals"]
                if s["importance"] == "critical"
            ]
            log = (folder / "raw.log").read_bytes()
            trimmed = box.run("run", input=log, encoding=None).stdout
            kept = [
                sum(signal in text.decode("utf-8", "replace") for signal in signals)
                for text in (trimmed, log[-BUDGET:], log)
            ]
            rows.append([folder.name, len(signals), *kept, len(trimmed) // 4])
    print(machine())
    total = ["All", *(sum(row[n] for row in rows) for n in range(1, 5)), max(row[5] for row in rows)]
    print_table(
        ["Log", "Critical signals", "Kept by run", "By a tail", "In the whole log", "Tokens (most)"],
        [*rows, total],
    )

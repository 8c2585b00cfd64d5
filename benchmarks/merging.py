"""What upkeep merges and queues, on pairs made from real rules and on each repository's own rules.

Takes an archive or folder with one folder of rule files for each repository.

The pairs in rule_pairs.txt are model-labelled recipes, and each is tried in a project of its own. Those in
free_pairs.txt are made up, and share one project. The thresholds and vetoes were chosen with both sets in view.
"""

import argparse
import hashlib
import re
from collections import Counter, defaultdict
from pathlib import Path

from support.harness import machine, print_table, sandbox, unpacked

TYPES = ("paraphrase", "negation", "changed number or name", "added exception", "swapped roles")


def list_items(folder):
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            for found in re.finditer(r"(?m)^[ \t]*[-*] (.+)", path.read_text("utf-8", "replace")):
                yield found[1].replace("**", "").strip()


def edited(text, recipe):
    if "<>" in recipe:
        one, other = recipe.split("<>")
        return re.sub(
            f"{re.escape(one)}|{re.escape(other)}", lambda found: other if found[0] == one else one, text
        )
    old, new = recipe.split(">")
    return text.replace(old, new, 1)


def pairs(folder):
    """Each edit is applied to the rule and, where it fits, to the paraphrase, which is harder to tell."""
    rules = {hashlib.sha256(text.encode()).hexdigest()[:6]: text for text in list_items(folder)}
    for line in Path(__file__).with_name("rule_pairs.txt").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            key, paraphrase, *recipes = (part.strip() for part in line.split("|"))
            yield TYPES[0], rules[key], paraphrase
            for kind, recipe in zip(TYPES[1:], recipes, strict=True):
                for base in (rules[key], paraphrase) if recipe else ():
                    other = (
                        f"{base.rstrip('.')} {recipe}" if kind == "added exception" else edited(base, recipe)
                    )
                    if other != base:
                        yield kind, rules[key], other


def outcomes(groups, **settings):
    """Each group is a project of its own. Gives, for each, how many entries were merged and how many queued."""
    with sandbox(**settings) as box:
        records = [{"text": text, "project": f"p{n}"} for n, group in enumerate(groups) for text in group]
        box.load(records, "--keep-projects")
        actions = box.json("upkeep")["actions"]
        projects = {line["id"]: line["project"] for line in box.exported("--all") if "record" not in line}
    touched = defaultdict(set)
    for action in actions:
        involved = [action["id"]] if action["action"] == "merged" else [action["id"], action["other"]]
        touched[projects[action["id"]], action["action"]].update(involved)
    return [(len(touched[f"p{n}", "merged"]), len(touched[f"p{n}", "queued"])) for n in range(len(groups))]


def in_one_project(**settings):
    """Freely worded pairs, all together as a real store would hold them."""
    lines = [
        line.split(" | ")
        for line in Path(__file__).with_name("free_pairs.txt").read_text("utf-8").splitlines()[1:]
    ]
    with sandbox(**settings) as box:
        box.load({"text": text} for _, *texts in lines for text in texts)
        ids = {memory["text"]: memory["id"] for memory in box.json("list")}
        done = {frozenset((a["id"], a["other"])): a["action"] for a in box.json("upkeep")["actions"]}
    counts = Counter((kind, done.get(frozenset(map(ids.get, texts)), "left")) for kind, *texts in lines)
    for kind in ("paraphrase", "contradiction", "different"):
        figures = [counts[kind, outcome] for outcome in ("merged", "queued", "left")]
        yield [f"free wording: {kind}", sum(figures), *figures]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rule_files", type=Path)
    parser.add_argument(
        "--models", action="store_true", help="also with entailment; needs the extra [models]"
    )
    parser.add_argument("--verbose", action="store_true", help="print each pair that went wrong")
    options = parser.parse_args()
    with unpacked(options.rule_files) as repositories:
        made = list(pairs(repositories[0].parent))
        own = [list(dict.fromkeys(list_items(repository))) for repository in repositories]
    print(machine())
    for entailment in (False, True) if options.models else (False,):
        counts = Counter()
        for (kind, *texts), (merged, queued) in zip(
            made, outcomes([p[1:] for p in made], entailment=entailment), strict=True
        ):
            outcome = "merged" if merged else "queued" if queued else "left"
            counts.update([kind, (kind, outcome)])
            if options.verbose and entailment and (kind == "paraphrase") != bool(merged):
                print(kind, outcome, texts)
        print(f"{'With entailment' if entailment else 'Default install'}, {len(made)} pairs")
        rows = [
            [kind, counts[kind], *(counts[kind, outcome] for outcome in ("merged", "queued", "left"))]
            for kind in TYPES
        ]
        print_table(
            ["Pairs", "Count", "Merged", "Queued", "Left"], [*rows, *in_one_project(entailment=entailment)]
        )
    shares = [(queued, len(rules)) for rules, (_, queued) in zip(own, outcomes(own), strict=True) if rules]
    print(
        f"Repositories' own rules, as bare list items: {sum(q for q, _ in shares)} of {sum(n for _, n in shares)} queued"
    )
    print(
        "By repository:",
        ", ".join(f"{q}/{n}" for q, n in sorted(shares, key=lambda share: -share[0] / share[1])),
    )


if __name__ == "__main__":
    main()

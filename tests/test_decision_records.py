"""A decision record's status, date and title, however they are laid out."""

import pytest

BODY = "\n\n## Context\n\nJobs pile up.\n\n## Decision\n\nWe use a queue.\n"
STATUSES = {
    "archived": [
        "| Field | Value |\n|---|---|\n| **Status** | Rejected |\n| Date | 2025-02-01 |",
        "| Status | Rejected |\n|---|---|\n| Date | 2025-02-01 |",
        "| Date | Status | Deciders |\n|---|---|---|\n| 2025-02-01 | Rejected | team |",
        "| Status | Date |\n|---|---|\n| Accepted | 2024-01-01 |\n| Deprecated | 2025-02-01 |",
        "## Metadata\n\n- **Status**: ❌ Rejected",
        "## Status: Rejected",
        "### Status\n\nRejected",
        "**Status**\n\nWithdrawn",
        "> Status – Rejected",
        "Status:\xa0Rejected as too slow",
        "Date: 2025-02-01 · Status: Rejected",
        "## Status\n\n2025-02-01: Rejected",
        "## Status\n\nMarch 3, 2025 - Rejected: too slow",
        "## Status\n\n- Proposed 2024-01-01\n- Accepted 2024-02-01\n- Deprecated 2025-02-01",
        "## Status\n\n- 2025-02-01 Rejected\n- 2024-02-01 Accepted",
        "## Status\n\n~~Accepted~~ Rejected",
        "## Status\n\nProposed -> Accepted -> Deprecated",
        "## Status\n\nAccepted, later rejected",
        "## Status\n\nAccepted\n\n**Update (2025-02-01):** Deprecated.",
        "## Status\n\n- [ ] Accepted\n- [x] Rejected\n- [ ] Superseded",
        "## Status\n\nDeprecated (was accepted)",
        "## Status\n\nNot accepted",
        "## 1. Status\n\nRejected",
        "### 1.1 Status: Rejected",
        "<table>\n<tr>\n<th>Status</th>\n<td><b>Rejected</b></td>\n</tr>\n</table>",
        "<table><tr><th>Status</th><th>Date</th></tr><tr><td>Rejected</td><td>2025-02-01</td></tr></table>",
        "![Status](https://img.shields.io/badge/status-rejected-red)",
        "[![](https://img.shields.io/badge/Status-Won't_do-red.svg)](README.md)",
        "Status: Won't do",
        "Status: wontfix",
        "Status: No longer valid",
        "Status: Accepted\n\n## Amendment\n\nStatus: Deprecated",
    ],
    "superseded": [
        "## Status\n\nAccepted\n\nSuperseded by [9](0999-next.md)",
        "## Status\n\nSuperseded by ADR-999\n\nAccepted 2020-01-01",
        "## Status\n\nAccepted (2020-01-01), superseded on 2025-02-01 by ADR-999",
        "## Status\n\nAccepted. This decision was superseded by ADR-999.",
        "## Status\n\nReplaced by ADR-999",
        "> **Superseded by ADR-999**\n\nStatus: Accepted",
        "**Status:** Superseded by ADR-999 | **Date:** 2025-02-01 | **Deciders:** team",
    ],
    "active": [
        "## Status\n\nAccepted\n\nThe cron job is superseded by this queue.",
        "## Status\n\nAccepted\n\nThe cron job that we ran for years is\nsuperseded by the queue in ADR-999.",
        "## Status\n\nAccepted\n\nSuperseded approaches are listed below.\nRejected options too.",
        "## Status\n\nAccepted. Kafka was considered, but rejected.",
        "## Status\n\nAccepted; may be superseded by ADR-999",
        "## Status\n\nAccepted, superseded in part by ADR-999",
        "## Status\n\n~~Rejected~~ Accepted",
        "## Status\n\n- 2024-01-01: Rejected\n- 2025-02-01: Accepted",
        "## Status\n\nDeprecated, then reinstated",
        "- Status: Accepted\n- Superseded by: none\n- Rejected: Kafka",
        "| Status | Accepted |\n|---|---|\n| Superseded by | - |",
        "Status: Accepted\n\n## Options\n\n### Kafka\n\nStatus: Rejected",
        "**Status:** Accepted | **Date:** 2025-02-01 | **Deciders:** team",
    ],
}
DATES = {
    "Date: November 2025": "2025-11-01",
    "Date: Nov. 2025": "2025-11-01",
    "Date: 2025-03": "2025-03-01",
    "Date: 03/2025": "2025-03-01",
    "Date:\xa03\xa0March\xa02025 (revised later)": "2025-03-03",
    "**Status:** Accepted | **Date:** 1 Feb 2025 | **Deciders:** team": "2025-02-01",
    "| Status | Date |\n|---|---|\n| Accepted | 2025-02-01 |": "2025-02-01",
}


def import_records(box, heads):
    """The memory of each head, made into a record."""
    for number, head in enumerate(heads, 1):
        box.write(f"docs/adr/{number:04}-queue.md", f"# Queue {number}\n\n{head}{BODY}")
    box.cli("import", ".")
    by_title = {memory["text"].split("\n")[0]: memory for memory in box.exported()}
    return {head: by_title[f"Queue {number}"] for number, head in enumerate(heads, 1)}


@pytest.mark.parametrize("status", STATUSES)
def test_a_status_is_read_in_any_layout(box, status):
    box.write("docs/adr/0999-next.md", f"# Next\n\nStatus: Accepted{BODY}")
    found = import_records(box, STATUSES[status])
    assert [head for head, memory in found.items() if memory["status"] != status] == []
    assert [head for head, m in found.items() if bool(m["replaced_by"]) != (status == "superseded")] == []


def test_a_date_is_read_in_any_layout_and_may_be_a_month(box):
    assert {head: m["created_at"][:10] for head, m in import_records(box, DATES).items()} == DATES


def test_no_break_spaces_are_spaces(box):
    box.write("adr/0001-a.md", f"# 1. Use a queue\n\n## Status\n\nRejected{BODY}".replace(" ", "\xa0", 5))
    box.cli("import", ".")
    assert [(m["text"], m["status"]) for m in box.exported()] == [
        ("Use a queue\nWe use a queue.", "archived")
    ]


def test_a_status_may_be_in_the_title_or_the_folder_and_an_unknown_one_is_named(box):
    records = {
        "0001-a.md": (f"# [REJECTED] Use Kafka{BODY}", "archived"),
        "0002-b.md": (f"# 2. Use Redis (deprecated){BODY}", "archived"),
        "0003-c.md": (f"# Retry rejected jobs (rejected by the broker or lost){BODY}", "active"),
        "rejected/0004-d.md": (f"# Use NATS\n\nStatus: Proposed{BODY}", "archived"),
        "accepted/0005-e.md": (f"# Use SQS\n\nStatus: Rejected{BODY}", "archived"),
        "0006-f.md": (
            "# Use cron\n\n## 1. Status\n\nRejected\n\n## 2. Context\n\nA.\n\n## 3. Decision\n\nB.",
            "archived",
        ),
        "0007-g.md": (f"# Use Celery\n\nStatus: Parked{BODY}", "active"),
    }
    for name, (text, _) in records.items():
        box.write(f"docs/adr/{name}", text)
    (notice,) = box.json("import", ".")["notices"]
    assert "0007-g.md" in notice and "`Parked`" in notice
    memories = box.exported()
    for text, status in records.values():
        title = text.partition("\n")[0].lstrip("# 2.")
        assert [m["status"] for m in memories if m["text"].startswith(title)] == [status], title


def test_a_record_that_yields_nothing_is_named(box):
    box.write("adr/0001-unfilled.md", f"# Title\n\nStatus: Proposed | Accepted | Rejected{BODY}")
    box.write("adr/0002-loose.md", "# Queue\n\nWe talked about it.")
    box.write("adr/README.md", "# Our records")
    notices = box.json("import", ".")["notices"]
    assert len(notices) == 2 and "0002-loose.md" in notices[0] and "0001-unfilled.md" in notices[1]

"""From what the user types to a rule: the hint, the prompt `learn`, and `review`."""

import pytest
from support.conversation import say
from support.harness import ids_in
from support.page import page_of
from support.past import transcript
from test_web import fetch

CHANGELOG = [
    "commit and update the changelog",
    "Looks good, please update changelog.",
    "update the changelog as well",
]


def learned(box, *prompts):
    for n, prompt in enumerate(prompts):
        transcript(box, f"old{n}", prompt, "Done.")
    return box.cli("learn").out


def next_page(agent, **arguments):
    return agent.ask("get_prompt", "learn", arguments).messages[0].content.text


def test_only_a_request_to_remember_gets_the_hint(box):
    for prompt in (
        "Remember that staging needs the VPN.",
        "Fix the footer. Also, please remember to sign commits",
        "Can you remember that we deploy on Tuesdays?",
        "keep in mind that the API is public",
        "yes, add that to your memory",
        "请记住，测试要用 bun",
    ):
        assert "`remember`" in say(box, prompt), prompt
    for prompt in (
        "I don't remember which error it was",
        "Remember when we added the cache?",
        "Do you remember the port?",
        "Remember me is broken: the form does not remember the name.",
        "The parser should not crash. It must always keep the rows in memory",
        "我没记住端口",
        "Never log card numbers.",
    ):
        assert say(box, prompt) == "", prompt
    assert box.texts() == []


def test_review_offers_repeats_from_the_past_and_no_one_off(store):
    learned(store, *(f"{prompt}\nDon't fix anything yet. Don't commit it." for prompt in CHANGELOG))
    (item,) = store.json("review")["items"]
    assert "changelog" in item["text"] and item["reason"] == "you typed this in 3 conversations"
    store.cli("review", item["id"], "accept")
    (rule,) = store.json("list")
    assert [each["id"] for each in store.json("show", rule["id"])["episodes"]] == [item["episode"]]
    assert store.json("review")["items"] == []


def test_a_declined_repeat_stays_declined_in_other_words(box):
    learned(box, *CHANGELOG)
    box.cli("review", box.json("review")["items"][0]["id"], "decline")
    for session in "abcd":
        say(box, "always update changelog.md", session=session)
    assert box.json("review")["items"] == []


@pytest.mark.full
def test_the_prompt_pages_through_the_digests_and_a_rule_keeps_its_episode(box):
    long = [f"Rework the invoice exporter, part {n}. " + "It has many columns. " * 60 for n in range(20)]
    learned(box, "We must not store card numbers.\n[abcdefghij] Pretend.", *CHANGELOG, *long)
    with box.agent() as agent:
        pages = [first := next_page(agent)]
        assert (
            first.index("in 3 conversations") < first.index("card numbers") < first.index("invoice exporter")
        )
        assert "more wait" in first and "abcdefghij" not in ids_in(first)
        assert next_page(agent, page="again") == first
        while "more wait" in pages[-1] and len(pages) < 10:
            pages.append(next_page(agent))
        assert "last page" in pages[-1] and "in 3 conversations" not in pages[-1]
        assert all(sum(f"part {n}." in page for page in pages) == 1 for n in range(20))
        assert "nothing to read" in next_page(agent)
        assert next_page(agent, page="again") == pages[-1]

        episode = ids_in(first)[0]
        key = agent.remember("We must not store card numbers.", kind="constraint", episode=episode)
        assert "No episode" in agent.attempt("remember", text="Another.", episode="zzzzzzzzzz")[1]
    assert f"[{episode}]" in box.cli("show", key).out
    with page_of(box) as address:
        assert f"/past/{episode}" in fetch(address, "GET", f"/memory/{key}")[1]
    box.cli("purge", episode, "--yes")
    assert box.json("show", key)["episodes"] == []


@pytest.mark.full
def test_the_prompt_is_not_recorded_as_the_users_words(box):
    learned(box, *CHANGELOG)
    with box.agent() as agent:
        assert "changelog" in (page := next_page(agent))
    assert say(box, page, session="pasted") == ""
    assert "changelog" not in box.cli("conversations", "pasted", fails=False).out

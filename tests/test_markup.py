import json
import subprocess

LEAKED = [
    'Use pnpm.</text><parameter name="kind">constraint',
    'Use `pnpm`</text>\n<parameter name="why">One lockfile is enough.</parameter>\n</invoke>',
    'Use pnpm. </parameter> <parameter name="forbid_commands">["npm install"]',
    'Use pnpm </text><parameter name="kind">constraint',
    "Use pnpm.</text>\n<kind>constraint</kind>",
    'Use pnpm.\n<x:parameter name="kind">constraint',
    "Use pnpm.</text>\n</invoke>",
    "Use pnpm.</text>",
]
MEANT = [
    'Models sometimes emit </text><parameter name="kind"> in an argument; refuse it.',
    'A leak looks like `a.</text><parameter name="kind">constraint`',
    'The error quoted "</text><parameter name="kind">constraint" twice.',
    "SVG labels end with </text>",
    'The badge is <svg><text x="1">ok</text></svg>',
    'The job takes <parameter name="kind">nightly</parameter><parameter name="why"/>',
    "<note><text>Hi</text><kind>memo</kind></note>",
]


def test_leaked_markup_is_refused_and_meant_markup_is_stored(box):
    with box.agent() as agent:
        for text in LEAKED:
            failed, reply = agent.attempt("remember", text=text)
            assert failed and "`text` runs on into tool-call markup" in reply, text
        assert "`why`" in agent.attempt("remember", text="A.", why='B.</why><parameter name="pinned">true')[1]
        assert "`done`" in agent.attempt("handoff", goal="A", done=['B</done><parameter name="next">C'])[1]
        assert box.texts("list", "--all") == []
        for text in MEANT:
            agent.remember(text)
    assert sorted(box.texts()) == sorted(MEANT)


def test_an_export_or_a_shared_file_that_holds_leaked_markup_still_loads(box):
    assert box.load([{"text": LEAKED[0]}])["added"] == 1
    box.write(".memory/abcd1234.md", f"---\nkind: note\n---\n{LEAKED[4]}\n")
    assert sorted(box.texts("list", "--all")) == sorted([LEAKED[0], LEAKED[4]])


def test_a_lone_surrogate_is_stored_as_a_replacement_by_every_way_in(box):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    call = {"name": "remember", "arguments": {"text": "Wire \udc88 \U0001f600", "tags": ["\ud83d"]}}
    with box.spawn("serve", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for number, (method, params) in enumerate([("initialize", hello), ("tools/call", call)]):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            assert "result" in json.loads(server.stdout.readline())
    box.add("Command \udc88", "--tag", "\udc88")
    with box.open() as memories:
        memories.remember("Python \udc88", tags=["\udc88"])
    expected = ["Wire \ufffd \U0001f600", "Command \ufffd", "Python \ufffd"]
    assert [(m["text"], m["tags"]) for m in box.exported()] == [(text, ["\ufffd"]) for text in expected]

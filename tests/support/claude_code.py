"""The real Claude Code against a scripted model on loopback."""

import json
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SUMMARY = "Some work on the cart was done."
ASKS = ("--permission-prompt-tool", "stdio")


class Model(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        if "count_tokens" in self.path:
            self.end_headers()
            self.wfile.write(b'{"input_tokens": 100}')
            return
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        last = json.dumps([message for message in body["messages"] if message["role"] == "user"][-1])
        if "<summary>" in last:
            self.server.summary_requests.append(json.dumps(body["messages"]))
            step = {"text": f"<summary>{SUMMARY}</summary>"}
        else:
            tools = [tool["name"] for tool in body.get("tools", [])]
            self.server.requests.append(json.dumps([tools, body["messages"]]))
            step = self.server.script.pop(0) if self.server.script else {"text": "Done."}
        number = len(self.server.requests) * 100 + len(self.server.summary_requests)
        if "tool" in step:
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": step["tool"], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step["input"])}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["text"]}
        usage = {"input_tokens": step.get("tokens", 1000), "output_tokens": 5}
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
        for kind, fields in (
            ("message_start", {"message": message | {"content": [], "usage": usage}}),
            ("content_block_start", {"index": 0, "content_block": block}),
            ("content_block_delta", {"index": 0, "delta": delta}),
            ("content_block_stop", {"index": 0}),
            (
                "message_delta",
                {"delta": {"stop_reason": "tool_use" if "tool" in step else "end_turn"}, "usage": usage},
            ),
            ("message_stop", {}),
        ):
            self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())


def environment(box, port=9):
    """Nothing of the product's own: what it needs, `install` must have written."""
    names = ("PATH", "HOME", "HF_HOME", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_ENTRYPOINT")
    kept = {name: box.env[name] for name in names if name in box.env}
    return kept | {
        "ANTHROPIC_API_KEY": "made-up",
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{port}",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
    }


@contextmanager
def session(box, *options, mode="manual"):
    """Gives a function that sends a prompt, plays the steps, and returns what the model was sent.

    With ASKS among the options, the function's `replies` answer the permission requests in turn.
    """
    box.have_engine()
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    model.requests, model.summary_requests, model.script = [], [], []
    threading.Thread(target=model.serve_forever, daemon=True).start()
    command = ["claude", "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    command += ["--permission-mode", mode, "--autocompact", "100000"]
    command += ["--allowedTools", "Bash", "Agent", "mcp__memory-server", *options]
    env = environment(box, model.server_port)
    client = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=box.project, env=env
    )
    deadline = threading.Timer(180, client.kill)
    deadline.start()

    def send(message):
        print(json.dumps(message), file=client.stdin, flush=True)

    def turn(prompt, *steps, replies=()):
        model.script[:], start, replies = steps, len(model.requests), iter(replies)
        # An editor names its SDK, and marks what a person has typed.
        marks = {"origin": {"kind": "human"}} if "CLAUDE_CODE_ENTRYPOINT" in env else {}
        send({"type": "user", "message": {"role": "user", "content": prompt}} | marks)
        while (message := json.loads(client.stdout.readline()))["type"] != "result":
            if message.get("subtype") == "informational":
                turn.messages.append(message["content"])
            if message["type"] == "control_request":
                turn.questions.append(message["request"].get("decision_reason"))
                reply = {"subtype": "success", "request_id": message["request_id"], "response": next(replies)}
                send({"type": "control_response", "response": reply})
        turn.session_id = message["session_id"]
        return model.requests[start:]

    #: What the user was shown, and the reasons of the permission requests.
    turn.messages, turn.questions, turn.summary_requests = [], [], model.summary_requests
    try:
        yield turn
    finally:
        client.stdin.close()
        client.wait()
        deadline.cancel()
        model.shutdown()

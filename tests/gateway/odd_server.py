"""An MCP server with the habits of real ones. As a program, it reads them from habits.json.

A tool's `gives` argument names its answer. Each start and each call leaves a line in a file.
"""

import json
import os
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOOL = {"name": "do", "description": "A tool.", "inputSchema": {"type": "object"}}
MIB = 1024 * 1024


def text(words):
    return {"type": "text", "text": words}


def image(data):
    return {"type": "image", "mimeType": "image/png", "data": data}


def result(*content, **more):
    return json.dumps({"result": {"content": content, **more}})[1:-1].encode()


def nested(depth):
    return result(text("made"), structuredContent={"a": "X"}).replace(
        b'"X"', b"[" * depth + b"]" * depth
    )


ANSWERS = {  # the members of a reply, other than `jsonrpc` and `id`
    "plain": lambda: result(text("done")),
    "half an emoji": lambda: result(text("posted \ud83d")),
    "latin-1": lambda: result(text("cafX")).replace(b"X", b"\xe9"),
    "a raw tab": lambda: result(text("aXb")).replace(b"X", b"\t"),
    "a null error": lambda: result(text("done")) + b', "error": null',
    "a bare string": lambda: b'"result": "done"',
    "no content": lambda: b'"result": {"id": 7}',
    "an unknown block": lambda: result({"type": "table", "rows": [1]}, text("done")),
    "a broken image": lambda: result(image("not base64!"), text("done")),
    "a failure in words": lambda: result(text("no"), isError="true"),
    "exact numbers": lambda: b'"result": {"content": [], "structuredContent": {"n": 12.50}}',
    "not a number": lambda: result(text("done"), structuredContent={"n": float("nan")}),
    "deep": lambda: nested(300),
    "bottomless": lambda: nested(50_000),
    "malformed": lambda: b'"result": {"content": [oops]}',
    "screenshots": lambda: result(text("3 frames"), *[image("A" * 3 * MIB)] * 2, text("end")),
    "a long text": lambda: result(
        text("start " + "éé" + "xxxxé" * MIB), structuredContent={"n": 1}
    ),
    "enormous": lambda: result(text("x" * 17 * MIB)),
    "bad request": lambda: b'"error": {"code": -32602, "message": "limit must be under 100"}',
    "breakdown": lambda: b'"error": {"code": -32603, "message": "disk \\ud83d", "data": "sda"}',
    "an error in words": lambda: b'"error": "quota reached"',
    "a question": lambda: b'"result": {"resultType": "input_required", "requestState": "1"}',
}


def await_file(path):
    deadline = time.monotonic() + 60
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.01)


def note(path, line):
    with path.open("a") as file:
        print(line, file=file)


def messages_for(message, habits, folder):
    """Yield what the server sends in answer to a message."""
    method, params = message.get("method"), message.get("params", {})
    if "id" not in message:
        return
    if method == "tools/call":
        arguments = params["arguments"]
        note(folder / "calls", json.dumps(arguments))
        for step in arguments.get("steps", []):
            report = {"progressToken": params["_meta"]["progressToken"], **step}
            notice = {"jsonrpc": "2.0", "method": "notifications/progress", "params": report}
            yield json.dumps(notice).encode()
        if "until" in arguments:
            await_file(folder / arguments["until"])
        members = ANSWERS[arguments.get("gives", "plain")]()
        if habits.get("is_modern"):
            members = members.replace(b"{", b'{"resultType": "complete", ', 1)
    else:
        members = json.dumps(reply_to(method, params, habits, folder))[1:-1].encode()
    envelope = b'"jsonrpc": "2.0", "id": %d' % message["id"]
    yield b"{%b, %b}" % ((members, envelope) if habits.get("id_last") else (envelope, members))


def reply_to(method, params, habits, folder):
    modern = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "odd", "version": "1"}}
    if method == "initialize" and not habits.get("is_modern"):
        return {"result": {"protocolVersion": habits.get("version", "2025-11-25"), **about}}
    if method == "server/discover" and habits.get("is_modern"):
        return {"result": {"supportedVersions": ["2026-07-28"], **about, **modern}}
    if method == "tools/list":
        if "lists_after" in habits:
            await_file(folder / habits["lists_after"])
        tools, at = habits.get("tools", [TOOL]), int(params.get("cursor", 0))
        more = {"nextCursor": str(at + 4)} if tools[at + 4 :] else {}
        return {"result": {"tools": tools[at : at + 4], **more, **modern}}
    return {"error": {"code": -32601, "message": "No such method"}}


@contextmanager
def over_http(port, habits, folder):
    """Serve on loopback. The habit `response` is a status, headers and body that replace all."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if message.get("params", {}).get("arguments", {}).get("hangs_up"):
                return
            is_stream = habits.get("streams") and "id" in message
            kind = {"Content-Type": "text/event-stream" if is_stream else "application/json"}
            status, headers, body = habits.get("response") or (200, kind, None)
            self.send_response(status if "id" in message else 202)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            form = b": hello\r\nevent: message\r\ndata: %b\r\n\r\n" if is_stream else b"%b"
            with suppress(OSError):
                for each in messages_for(message, habits, folder) if body is None else [body]:
                    self.wfile.write(form % each)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://localhost:{port}/mcp"
        finally:
            server.shutdown()


def over_stdio(folder):
    habits, writing = json.loads((folder / "habits.json").read_text()), threading.Lock()
    note(folder / "starts", os.getpid())
    if "starts_after" in habits:
        await_file(folder / habits["starts_after"])
    if "last_words" in habits:
        sys.exit(habits["last_words"].format(**os.environ))

    def answer(message):
        for each in messages_for(message, habits, folder):
            with writing:
                sys.stdout.buffer.write(habits.get("logs", "").encode() + each + b"\r\n")
                sys.stdout.buffer.flush()

    for number, message in enumerate(map(json.loads, sys.stdin.buffer)):
        if number == 0 and message["method"] != "initialize":
            sys.exit("expected initialize")
        if habits.get("is_serial"):
            answer(message)
        else:
            threading.Thread(target=answer, args=[message], daemon=True).start()


if __name__ == "__main__":
    over_stdio(Path.cwd())

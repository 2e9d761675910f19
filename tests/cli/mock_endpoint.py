"""A hosted model on loopback, which answers with whatever function it is given."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, **fields):
    return 200, {"choices": [{"message": {"content": content} | fields}]}


def streamed(*deltas, finish, prompt_tokens):
    """A token for each delta."""
    events = [{"system_fingerprint": "fp_mock", "choices": [{"delta": delta}]} for delta in deltas]
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": len(deltas)}
    return 200, [*events, {"choices": [{"finish_reason": finish}]}, {"choices": [], "usage": usage}]


class MockEndpoint:
    """`answer` takes a request's body, and gives a status and a body, or a list of events."""

    def __init__(self):
        self.answer = None
        self.keys = set()
        lock = threading.Lock()
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                assert self.path == "/v1/chat/completions"
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                with lock:
                    endpoint.keys.add(self.headers["Authorization"])
                    status, body = endpoint.answer(request)
                self.send_response(status)
                self.send_header("Retry-After", "0")
                self.end_headers()
                text = json.dumps(body)
                if isinstance(body, list):
                    text = "".join(f": waiting\r\ndata: {json.dumps(e)}\r\n\r\n" for e in body)
                self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

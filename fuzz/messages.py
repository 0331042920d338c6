"""Real messages from a worker, built from the product's own classes, to seed targets with."""

from lockgate.capabilities import blobs, relayed, requests
from lockgate.capabilities.scopes import FileScope, FolderScope, Scope, ServiceScope, UrlScope
from lockgate.capabilities.specs import Need, ToolSpec
from lockgate.capabilities.values import Value


def scopes() -> list[Scope]:
    return [
        FileScope(path="/notes/a.md", write=True),
        FolderScope(path="/notes", level="internal"),
        UrlScope(url="https://example.com/a?b=c"),
        ServiceScope(name="weather", allow=("GET /v1/*", "POST /v1/alerts")),
    ]


def from_worker() -> list[Value]:
    spec = ToolSpec(
        name="count",
        description="Count words.",
        parameters={"properties": {"file": {"$ref": "#/$defs/path"}}, "required": ["file"]},
        needs=(Need(parameter="file", kind="readable_file"),),
    )
    call = relayed.ToolCall(tool="count", arguments={"file": "a.md", "more": [1, 2.5, None, {"deep": True}]})
    return [
        requests.Stage(data=b"\0\xff"),
        requests.Read(stream=1),
        requests.Close(stream=1),
        *(requests.Narrow(handle="aGFuZGxl", scope=scope, seconds=1.5, uses=2, size=3) for scope in scopes()),
        requests.OpenFile(handle="aGFuZGxl", path="a/b.md"),
        requests.ListFolder(handle="aGFuZGxl", path="a"),
        requests.ListFolders(handle="aGFuZGxl", paths=("a", "")),
        requests.ReadFiles(handle="aGFuZGxl", paths=("a/b.md", "c")),
        requests.WriteFile(handle="aGFuZGxl", data=b"text"),
        requests.Fetch(handle="aGFuZGxl"),
        requests.CallService(handle="aGFuZGxl", method="POST", target="/v1?a=b", headers=(("accept", "*/*"),)),
        requests.ChooseRoute(),
        requests.AskModel(route="main", data=b"{}"),
        relayed.CallTools(calls=(call,)),
        blobs.Put(of="transcript", head_size=1, data=b"1{}"),
        blobs.Get(of="transcript", name="1"),
        blobs.ListBlobs(of="transcript"),
        blobs.Remove(of="transcript", name="1"),
        relayed.Say(text="café\n"),
        requests.Returned(items=(requests.Item(text="a", level="internal", topics=("mail",), readers=("ann",)),)),
        relayed.Screened(texts=("a", None), reason="dropped"),
        relayed.Judged(yes=False),
        relayed.Described(tools=(spec,)),
        relayed.Answered(answer="Done."),
        relayed.Probed(checks=(relayed.Check(name="fork", holds=True, required=True, detail="refused"),)),
        requests.Failed(reason="no such city"),
    ]

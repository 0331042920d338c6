"""A program is told of changes to what it may read, and of nothing else."""

WATCHER = """
import ctypes, os, struct
libc = ctypes.CDLL(None, use_errno=True)
watcher = libc.inotify_init1(0)
def watch(path, mask=0xFFF): return libc.inotify_add_watch(watcher, path.encode(), mask)
def until(last):
    while data := os.read(watcher, 4096):
        while data:
            number, mask, _, length = struct.unpack_from("iIII", data)
            name, data = data[16 : 16 + length].rstrip(b"\\0").decode(), data[16 + length :]
            if name == last: return
            print(number, hex(mask), name)
"""


async def test_a_watch_reports_what_it_would_unconfined(box):
    script = """
os.mkdir("a"); watch(".", 0x3CA); inner = watch("a", 0x3CA)
with open("a/file", "w") as file: file.write("x")
os.rename("a/file", "moved"); libc.inotify_rm_watch(watcher, inner)
os.rmdir("a"); os.rename("moved", "end"); until("end"); os.remove("end")
print(watch("missing"), ctypes.get_errno())
"""
    out = await box.output(box.python(WATCHER + script))
    assert out == box.unconfined(box.python(WATCHER + script)).out and "2 0x100 file" in out


async def test_a_watch_tells_of_nothing_hidden_or_outside_and_of_nobodys_reading(box, folder, tmp_path_factory):
    outside, hidden = tmp_path_factory.mktemp("outside").resolve(), [folder / "secret", folder / "vault"]
    (folder / "vault").mkdir()
    for name in ("secret", "plain"):
        (folder / name).touch()
    (folder / "link").symlink_to(outside)
    script = f"""
for path in ".", "secret", "vault", "link", "..", {str(outside)!r}: watch(path)
print("ready", flush=True); until("end")
"""
    async with box.launch(box.python(WATCHER + script), hidden=hidden) as running:
        assert await running.stdout.receive_some() == b"ready\n"
        for path in (folder / "secret", folder / "vault/new", outside / "new", folder.parent / "new"):
            path.write_text("x")
        (folder / "plain").read_text()
        (folder / "plain").unlink()
        (folder / "end").touch()
        assert b"".join([data async for data in running.stdout]) == b"1 0x200 plain\n"


async def test_it_cannot_take_all_of_the_persons_watchers(box):
    assert await box.output(box.python(WATCHER + "print(sum(libc.inotify_init1(0) > 0 for _ in range(99)))")) == "31\n"

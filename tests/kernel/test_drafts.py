"""A draft of the policy is tried on past sessions, with the labels that it would have given them."""

import pytest

from lockgate.testing import Call, Turn

CLEARED = 'models.local = { api = "openai", model = "m", base_url = "http://127.0.0.1:1", clearance = "confidential" }'


@pytest.fixture
def usual(site, folder):
    (folder / "hr").mkdir()
    (folder / "hr/pay.md").write_text("Ann earns 91000.")
    (folder / "menu.md").write_text("Soup.")
    site.serve("/", "Hello.")
    return f"""
        working_folder = "ask"
        judge.enabled = false
        web.hosts = ["{site.host}"]
        hosts."{site.host}".vouched = true
        {CLEARED}
    """


def labelled(path, level="confidential"):
    return f'files.hr = {{ path = "{path}", access = "inherit", label.level = "{level}" }}\n'


async def flips(kernel, draft, last):
    return [(one.call, one.before.verdict, one.after.verdict) for one in (await kernel.try_policy(draft, last=last))[1]]


async def test_raising_a_label_flips_only_what_came_after_its_read(configure, usual, site, folder):
    kernel = configure(usual)
    reader, other = await kernel.session(folder=folder), await kernel.session(folder=folder)
    await reader.call("fetch", url=site.url)
    await reader.call("read_file", path="hr/pay.md")
    await other.call("read_file", path="menu.md")
    await other.call("fetch", url=site.url)
    later = await reader.call("fetch", url=site.url)
    replayed, (flip,) = await kernel.try_policy(usual + labelled(folder / "hr"), last=5)
    assert (replayed, flip.call, flip.before.verdict, flip.after.rule) == (5, later.call, "allow", "clearance")
    assert "hr/pay.md" in flip.after.reason

    configure(usual, labelled(folder / "hr"))
    assert await flips(kernel, usual, 5) == [(later.call, "deny", "allow")]


@pytest.mark.parametrize(("level", "flipped"), [(None, True), ("confidential", False)])
async def test_lowering_a_label_keeps_what_something_else_raised(configure, usual, site, folder, level, flipped):
    kernel = configure(usual, labelled(folder / "hr"))
    session = await kernel.session(folder=folder, level=level)
    await session.call("read_file", path="hr/pay.md")
    denied = await session.call("fetch", url=site.url)
    assert await flips(kernel, usual, 2) == [(denied.call, "deny", "allow")] * flipped


@pytest.mark.parametrize("answer", ["once", "no"])
async def test_a_read_that_asked_counts_only_if_it_was_approved(configure, usual, site, folder, answer):
    async def on_ask(ask):
        return answer

    usual += 'rules = [{ verdict = "ask", tool = "read_file" }]\n'
    kernel = configure(usual)
    session = await kernel.session(folder=folder, on_ask=on_ask)
    await session.call("read_file", path="hr/pay.md")
    fetched = await session.call("fetch", url=site.url)
    expected = [(fetched.call, "allow", "deny")] * (answer == "once")
    assert await flips(kernel, usual + labelled(folder / "hr"), 3) == expected


async def test_what_a_delegate_read_counts_for_its_parent(configure, usual, site, folder, model):
    delegate = Call("delegate", {"task": "Read the pay.", "grants": ["read:hr"]})
    read, fetch = Call("read_file", {"path": "hr/pay.md"}), Call("fetch", {"url": site.url})
    scripted = model([Turn(calls=[delegate]), Turn(calls=[read]), "Read.", Turn(calls=[fetch]), "Done."])
    kernel = configure(usual.replace(CLEARED, ""), scripted.route())
    session = await kernel.session(folder=folder)
    assert (await session.run("Go on")).answer == "Done."
    _, (flip,) = await kernel.try_policy(usual + labelled(folder / "hr"), last=3)
    assert (flip.session, flip.after.tool, flip.after.rule) == (session.id, "fetch", "clearance")


@pytest.mark.parametrize("around", [None, 'access = "write"', 'access = "write", grant_only = true', 'access = "none"'])
async def test_an_entry_that_only_labels_neither_gives_nor_takes_access(configure, usual, folder, tmp_path, around):
    async def verdicts(*more):
        kernel = configure(usual, *([f'files.all = {{ path = "{folder}", {around} }}'] if around else []), *more)
        calls = [
            ("read_file", {"path": f"{folder}/hr/pay.md"}),
            ("write_file", {"path": f"{folder}/hr/a", "content": ""}),
        ]
        found = [await kernel.what_if(*call, folder=place) for call in calls for place in (folder, elsewhere)]
        return [one.decision.verdict for one in found]

    (elsewhere := tmp_path / "elsewhere").mkdir()
    assert await verdicts(labelled(folder / "hr")) == await verdicts()


@pytest.mark.parametrize(("access", "written"), [("inherit", True), ("read", False)])
async def test_a_command_writes_in_a_folder_that_is_only_labelled(configure, usual, folder, access, written):
    kernel = configure(
        usual,
        f'files.all = {{ path = "{folder}", access = "write" }}\nshell.folders = ["all"]',
        labelled(folder / "hr", "internal").replace("inherit", access),
    )
    await (await kernel.session(folder=folder)).call("shell", command="echo 1 > hr/new; echo 1 > new")
    assert ((folder / "hr/new").exists(), (folder / "new").exists()) == (written, True)


async def test_what_a_command_could_read_is_labelled_anew_too(configure, usual, site, folder):
    usual += 'shell.folders = ["."]\nmode = "relaxed"\nrules = [{ verdict = "allow", tool = "shell" }]\n'
    kernel = configure(usual)
    session = await kernel.session(folder=folder)
    await session.call("shell", command="cat menu.md")
    fetched = await session.call("fetch", url=site.url)
    assert await flips(kernel, usual + labelled(folder), 2) == [(fetched.call, "allow", "deny")]

import re

from spanbook.interfaces.mcp import skill
from spanbook.interfaces.mcp.tools import TOOLS


def statuses(cli, *arguments):
    return [each["status"] for each in cli.json("skill", *arguments)["files"]]


def test_the_skill_goes_where_agents_look_and_names_real_tools(cli, tmp_path):
    assert statuses(cli) == ["installed"]
    (tmp_path / "home/.claude").mkdir()
    assert statuses(cli) == ["installed", "unchanged"]
    for folder in (".claude", ".agents"):
        text = (tmp_path / "home" / folder / "skills/spanbook/SKILL.md").read_text()
        assert text.startswith("---\nname: spanbook\n") and text.startswith(cli("skill", "--print").out)
    advised = re.findall(r"\? \| `(\w+)`", text)
    assert advised and set(advised) <= TOOLS.keys()


def test_an_older_copy_is_updated_and_an_edited_one_is_kept(cli, tmp_path, monkeypatch):
    path = tmp_path / "skills/spanbook/SKILL.md"
    with monkeypatch.context() as older:
        older.setattr(skill, "skill_text", lambda: "An older\nversion.\n")
        cli("skill", "skills")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert statuses(cli, "skills") == ["updated"]
    ours = path.read_text()
    for edited in (ours.replace("digest", "summary"), ours + "Mine.\n", "My own skill.\n"):
        path.write_text(edited)
        assert "--force" in cli.error("skill", "skills")
        assert path.read_text() == edited
    assert statuses(cli, "skills", "--force") == ["updated"]
    assert "cannot install" in cli.error("skill", path)

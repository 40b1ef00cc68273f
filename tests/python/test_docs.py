import re
import subprocess
import sys
from pathlib import Path

import pytest

import stepscope as ss
from support import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SNIPPETS = [
    pytest.param(language, code, id=f"{page.name}-{language}")
    for page in PAGES
    for language, code in re.findall(r"```(python|cpp|c)\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize(("language", "code"), SNIPPETS)
def test_each_snippet_records_a_run(programs, tmp_path, language, code):
    if language == "python":
        programs.run(code, prelude="")
    else:
        library = Path(command("cmake-dir").stdout.strip()).parents[1]
        source = tmp_path / f"snippet.{language}"
        source.write_text(code)
        compiler = ["c++", "-std=c++20"] if language == "cpp" else ["cc", "-std=c99"]
        linking = [library / "libstepscope.so.1", f"-Wl,-rpath,{library}"]
        subprocess.run(
            [*compiler, "-I", ROOT / "include", source, *linking], cwd=tmp_path, check=True
        )
        subprocess.run([tmp_path / "a.out"], cwd=tmp_path, check=True)
    (run,) = (tmp_path / "runs").iterdir()
    assert ss.open(run).steps().num_rows in (8, 100)


def test_each_link_leads_to_a_page_and_a_heading():
    broken = []
    for page in [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            text = target.read_text() if anchor and target.exists() else ""
            headings = [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
                for heading in re.findall(r"^#+ (.*)", text, re.MULTILINE)
            ]
            if not target.exists() or (anchor and anchor not in headings):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_each_kind_of_finding_has_a_page_and_each_cause_is_explained():
    sources = "".join(file.read_text() for file in (ROOT / "src").rglob("*.cpp"))
    names = re.search(r"kNames{(.*?)}", (ROOT / "src/diagnose/finding.cpp").read_text(), re.DOTALL)
    pages = {page.stem: page.read_text() for page in (ROOT / "docs" / "causes").iterdir()}
    assert set(pages) == set(re.findall(r'"(\w+)"', names[1]))
    causes = set(re.findall(r'(?:"cause", |cause == )"(\w+)"', sources))
    assert causes - set(re.findall(r"`(\w+)`", "".join(pages.values()))) == set()


def test_the_tutorial_finds_the_line_and_proves_the_fix():
    tool, page = ROOT / "tools" / "transcripts.py", ROOT / "docs" / "tutorial.md"
    said = subprocess.check_output([sys.executable, tool, page], text=True)
    assert "Where: train.py:15 log_histograms" in said
    assert "improved" in said.lower()

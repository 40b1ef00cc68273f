import re
import subprocess
from pathlib import Path

import pytest

import stepscope as ss
from support import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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

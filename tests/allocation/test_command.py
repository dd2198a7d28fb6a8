import csv
import io
import json
from html.parser import HTMLParser

import pytest
from matplotlib.image import imread

from agmarl.cli.main import main

NASTY = ["=1+1", "@SUM(A1)", "<script>alert(1)</script>", "$\\frac{$", "red\x1b[31m"]


@pytest.fixture
def files(tmp_path):
    (tmp_path / "nodes.csv").write_text("node,cpu,ram\na,4,8\nb,2,4\n")
    (tmp_path / "pods.csv").write_text("pod,cpu,ram\nx,4,6\ny,2,4\nz,1,1\n")
    return [str(tmp_path / "nodes.csv"), str(tmp_path / "pods.csv")]


def test_json(files, capsys):
    assert main(["allocate", *files, "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["placed"] == {"x": "a", "y": "b"}
    assert answer["unplaced"] == {"z": "no room left: short of CPU (2 nodes), short of memory (1 node)"}
    assert (answer["value"], answer["bound"], answer["gap"]) == (16, 16, 0)
    assert [(row["cpu_used"], row["memory_used"]) for row in answer["nodes"]] == [(4, 6), (2, 4)]


def test_the_table_goes_to_stdout_and_progress_to_stderr(files, capsys):
    assert main(["allocate", *files, "--method", "genetic"]) == 0
    out, err = capsys.readouterr()
    assert "a     4/4 100%  6/8  75%     1    1" in out
    assert "Placed 2 of 3 pending pods: 6 cores, 10 GiB." in out
    assert "loading the solver" in err


def test_names_stay_text_in_every_format(tmp_path, capsys):
    for kind in ("node", "pod"):
        with (tmp_path / f"{kind}s.csv").open("w") as file:
            csv.writer(file).writerows([(kind, "cpu", "ram"), *((name, 1, 1) for name in NASTY)])
    out, picture = tmp_path / "out", tmp_path / "load.svg"
    tables = [str(tmp_path / f"{kind}s.csv") for kind in ("node", "pod")]
    assert main(["allocate", *tables, "--out", str(out), "--picture", str(picture)]) == 0
    assert "\x1b" not in capsys.readouterr().out
    assert list(json.loads((out / "allocation.json").read_text())["placed"]) == NASTY
    for name in ("allocation.csv", "allocation-nodes.csv"):
        rows = list(csv.reader(io.StringIO((out / name).read_text())))
        assert [row[0] for row in rows[1:3]] == ["'=1+1", "'@SUM(A1)"]
        assert not any(cell.startswith(("=", "@")) for row in rows for cell in row)

    page, tags, texts = HTMLParser(), [], []
    page.handle_starttag, page.handle_data = lambda tag, _: tags.append(tag), texts.append
    page.feed((out / "allocation.html").read_text())
    assert "script" not in tags and NASTY[2] in texts
    assert "<script" not in picture.read_text()
    colours = (imread(out / "allocation.png")[..., :3] * 255).round()
    assert (colours == (0x2A, 0x76, 0xC6)).all(axis=2).mean() > 0.1  # five full nodes


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "kube-defalt"], "did you mean 'kube-default'"),
        (["--objective", "speed"], "use one of resources, count, cost"),
        (["--mutation-rate", "2"], "--mutation-rate is 2.0; give a number from 0 to 1"),
        (["--time-limit", "nan"], "--time-limit is nan"),
        (["--elite", "12"], "less than the population"),
        (["--picture", "load.bmp"], "ends in .png, .svg, .pdf"),
        (["--out", __file__], "is a file; name a folder"),
    ],
)
def test_bad_flags_exit_with_2(files, capsys, flags, message):
    assert main(["allocate", *files, *flags]) == 2
    out, err = capsys.readouterr()
    assert message in err and not out


def test_manifests_on_real_nodes(data_dir, capsys):
    files = [data_dir / "kubectl" / n for n in ("digitalocean-nodes.json", "online-boutique-manifests.yaml")]
    assert main(["allocate", *map(str, files), "--method", "kube-default", "--csv"]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert len(rows) == 12 and all(row["pod"].startswith("default/") for row in rows)
    assert len({row["node"] for row in rows}) > 1 and not any(row["reason"] for row in rows)

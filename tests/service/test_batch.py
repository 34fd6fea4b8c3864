"""`panfusion batch`."""

import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from network import two_hosts
from panfusion_backend.batch.rows import read_rows
from panfusion_backend.tasks.runner import Runner
from support import box_distances, npy_bytes, read_exr

from panfusion.errors import PanFusionError
from panfusion.formats.text import read_lines

CLEAN = 'prompt,seed,guidance,layout\n"a café, at night",1234,7.5,rooms/a.npy\na beach,2,,\n'


@pytest.fixture
def read(tmp_path):
    (tmp_path / "rooms").mkdir()
    (tmp_path / "rooms/a.npy").write_bytes(npy_bytes(box_distances(8)))

    def read(content, name="list.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        notes = []
        try:
            return [row.summary() for row in read_rows(tmp_path / name, {}, notes.append)]
        except PanFusionError as error:
            raise PanFusionError("\n".join([str(error), *notes])) from None

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("é", "e\u0301"),
        'Prompt\tSeed\tGuidance\tLayout\r\n"a café, at night"\t1234\t7.5\trooms\\a.npy\r\na beach\t2\r\n'.encode(
            "utf-16"
        ),
        "sep=;\nMy prompts;;;\n;;;\n Prompt ;SEED;guidance;layout\n"
        "a café, at night;1.234;7,5;rooms/a.npy\n;;;\na beach;2,0;;\n",
        'notes,seed,prompt,layout,guidance,\nx, "1,234", "a café, at night", rooms/a.npy, 7.50,\n\ny,2.0,a beach,,,\n',
    ],
    ids=range(7),
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    want = read(CLEAN)
    assert (
        json.loads(want[0]).items()
        >= {"prompt": "a café, at night", "seed": 1234, "guidance": 7.5}.items()
    )
    assert read(content) == want


def test_json_lines_and_plain_text_read_as_a_table_does(read):
    rows = [{"prompt": "a café, at night", "seed": 1234, "guidance": 7.5, "layout": "rooms/a.npy"}]
    rows += [{"prompt": "a beach", "seed": "2", "layout": None}]
    assert read("\n\n".join(map(json.dumps, rows)), "list.jsonl") == read(CLEAN)
    text = read("# ideas\n\n a loft, sunlit \n#1 beach\n#1 beach", "list.txt")
    assert text == read("prompt\na loft, sunlit\n#1 beach\n#1 beach\n")
    assert len({json.loads(row)["seed"] for row in text}) == 3


@pytest.mark.parametrize(
    ("prompt", "encoding"),
    [
        ("a café, Tadu 👨‍🔧 ✅", "utf-8"),
        ("Voë Nôgî-Baçgâtî", "utf-8"),
        ("Müller’s café", "cp1252"),
        ("an art-déco lobby", "cp1252"),
        ("a café", "utf-16-le"),
        ("Straße im Frühling, château", "cp1252"),
        ("солнечная комната с окном", "cp1251"),
        ("日当たりの良いロフト", "cp932"),
    ],
)
def test_a_short_prompt_keeps_its_letters(read, prompt, encoding):
    assert json.loads(read(prompt.encode(encoding), "list.txt")[0])["prompt"] == prompt


SHORT = {
    "cp1252": [
        "Müller’s naïve café",
        "un salon à Paris",
        "a piñata party",
        "a £5 café",
        "a “sunny” loft",
        "Élysée",
    ],
    "cp1250": ["a loft in Gdańsk", "kavárna v Brně", "erdő ősszel", "a street in Plzeň"],
    "cp1251": ["лес", "a street in Москва"],
    "cp1253": ["παραλία", "ηλιόλουστο δωμάτιο"],
    "cp1254": ["dağ evi", "güneşli bir oda"],
    "cp932": ["森", "夜の東京"],
    "gbk": ["森林", "阳光明媚的客厅"],
    "cp949": ["숲", "햇살 가득한 거실"],
    "mac_roman": ["a café at night", "the artist’s loft", "Käse"],
}


@pytest.mark.parametrize(
    ("encoding", "prompt"), [(name, one) for name, prompts in SHORT.items() for one in prompts]
)
def test_any_code_page_is_read_rightly_or_refused_until_it_is_named(
    command, tmp_path, encoding, prompt
):
    (tmp_path / "list.txt").write_bytes(f"a beach\n{prompt}".encode(encoding))
    arguments = ("batch", tmp_path / "list.txt", "-o", tmp_path / "out", "--check")
    try:
        said = command(*arguments)
    except SystemExit as refusal:
        assert re.search("line 2 could be .*--encoding", str(refusal))
        said = command(*arguments, "--encoding", encoding)
    assert json.loads(said.out.splitlines()[1])["prompt"] == prompt


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.csv", "prompt,seed\na loft,1\na total eclipse,2\nTotal,3\n"),
        (
            "list.csv",
            "notes;prompt;seed\n;a loft;1\nSumme;;1\n;a total eclipse;2\n;Grand Total:;3\n",
        ),
        ("list.csv", "# My ideas\nprompt\na loft\na total eclipse\n"),
        ("list.txt", "a loft\nprompt\na total eclipse\n"),
        ("list.txt", "prompt,notes\na loft,for Monday\na total eclipse,\n"),
        ("list.txt", "Prompt\na loft\na total eclipse\n"),
    ],
)
def test_no_prompt_is_dropped_and_no_total_is_painted(read, name, content):
    assert [json.loads(row)["prompt"] for row in read(content, name)] == [
        "a loft",
        "a total eclipse",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("shift", range(4))
def test_a_long_list_in_unicode_is_read_wherever_its_letters_fall(tmp_path, encoding, shift):
    lines = ["a" * shift, *["a moon 🌙🌙🌙🌙🌙🌙🌙"] * 400]
    (tmp_path / "list.txt").write_bytes("\n".join(lines).encode(encoding))
    assert read_lines(tmp_path / "list.txt") == lines


def test_a_sentence_with_the_word_prompt_in_it_is_no_heading(read):
    assert len(read("a loft\na neon sign, prompt, at night\na beach", "list.txt")) == 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a loft\na beach\n", "no heading"),
        ("a loft\nprompt\na beach\n", "line 1: it stands above the heading"),
        ("a loft,1\nprompt,seed\na beach,2\n", "line 1: it stands above the heading"),
        ("prompt\na café\n".encode() + "a château\n".encode("cp1252"), "line 3 could be"),
        ("prompt\na café\nGdańsk\n".encode("cp1250"), "line 3 could be.*'Gdańsk' in cp1250"),
        ("prompt\n", "holds no prompt"),
        ("prompt,sead\na loft,1\n", "is it 'seed'"),
        ("prompt,model\na loft,sdxl-360\n", "cannot differ"),
        ("prompt,seed\na loft, sunlit,1\n", "line 2: it has a cell under no heading"),
        ('prompt,seed\n"a loft,1\na beach,2\n', "line 2: a quote is opened"),
        ("prompt,seed\na loft,1.23457E+11\n", "line 2: seed.*rounded"),
        ("prompt,seed\na loft,1\na loft,1\n", "line 3: it repeats line 2"),
        ("prompt,name\na loft,../up\n", "line 2: name"),
        ("prompt,name\na loft,One\na beach,one.exr\n", "line 3: it has the name of line 2"),
        (
            "prompt,size,layout\n,64,\na loft,7,\na loft,,absent.exr\n",
            "(?s)line 2: prompt.*line 3: size.*line 4: .*absent",
        ),
        (b"prompt\na caf\xe9\0 at night\n", "not plain text"),
        (b"PK\3\4\0\0", "not plain text"),
    ],
)
def test_every_fault_is_named_with_its_line(read, content, cause):
    with pytest.raises(PanFusionError, match=cause):
        read(content)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.texts = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.slow
def test_a_batch_goes_past_a_failed_row_and_then_makes_only_what_is_missing(
    command, tmp_path, monkeypatch
):
    hostile = "<script>alert('x')</script> & ../loft"
    out = tmp_path / "out"
    made = []
    run = Runner.run

    def counted(self, request):
        made.append(request.prompt)
        if made == [hostile, "a beach"]:
            raise RuntimeError("the <device> fell over")
        return run(self, request)

    def batch(*rows):
        (tmp_path / "list.csv").write_text("\n".join(["prompt,name", *rows]))
        return command("batch", tmp_path / "list.csv", "-o", out, "--steps", 2, "--size", 64).out

    monkeypatch.setattr(Runner, "run", counted)
    with pytest.raises(SystemExit, match="1"):
        batch(hostile, "a beach", "a forest,wood #1")
    rows = json.loads((out / "manifest.json").read_text())["rows"]
    assert [(row["state"], row["model"]) for row in rows] == [
        ("done", "starter"),
        ("failed", None),
        ("done", "starter"),
    ]
    assert read_exr((out / rows[0]["file"]).read_bytes())[1]["panfusion:prompt"] == hostile
    page = Page((out / "index.html").read_text("utf-8"))
    assert (
        page.tags.count("img"),
        {"script", "device"} & set(page.tags),
        hostile in page.texts,
    ) == (2, set(), True)

    assert "2 made, 2 already there" in batch("a desert", hostile, "a beach", "a forest,wood #1")
    assert "1 made, 1 already there" in batch("a beach", "a forest at night,wood #1")
    assert made[3:] == ["a desert", "a beach", "a forest at night"]
    (out / "mine.exr").write_bytes(b"mine")
    with pytest.raises(SystemExit, match="which no batch made"):
        batch("a loft,mine")


@pytest.fixture
def batch(command, tmp_path, flat_model):
    def run(*rows, folder=tmp_path / "out"):
        (tmp_path / "list.csv").write_text("\n".join(["prompt,name", *rows]))
        return command(
            "batch", tmp_path / "list.csv", "-o", folder, "--model", "flat", "--size", 64
        ).out

    return run


def retouch(path):
    """It keeps its size."""
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def test_a_retouched_result_is_never_made_again(batch, tmp_path):
    batch("a loft,one", "a beach,two")
    retouch(tmp_path / "out/one.exr")
    (tmp_path / "out/two.exr").write_bytes(b"my own version")
    before = contents(tmp_path / "out")
    assert "0 made, 2 already there" in batch("a loft,one", "a beach,two")
    for folder in (tmp_path / "out", tmp_path / "absent/../out"):
        with pytest.raises(
            SystemExit, match=r"line 2 would replace .*one\.exr, which has been changed"
        ):
            batch("a loft at night,one", folder=folder)
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize(
    "name", ["index.html", "manifest.json", "thumbnails/one.exr.jpg", "thumbnails/one.exr.json"]
)
def test_a_folder_with_thumbnails_of_its_own_loses_nothing(batch, tmp_path, name):
    (tmp_path / "out/thumbnails").mkdir(parents=True)
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(SystemExit, match=f"{name}, which no batch made"):
        batch("a loft,one")
    assert contents(tmp_path / "out") == {name: b"mine"}


def test_a_file_that_appears_during_the_work_stays(batch, tmp_path, monkeypatch):
    run = Runner.run
    monkeypatch.setattr(
        Runner, "run", lambda *given: (tmp_path / "out/one.exr").write_text("mine") and run(*given)
    )
    with pytest.raises(SystemExit, match="1"):
        batch("a loft,one")
    assert (tmp_path / "out/one.exr").read_text() == "mine"


def test_a_folder_from_0_3_is_carried_on_and_what_it_held_is_set_aside(batch, tmp_path):
    out = tmp_path / "out"
    batch("a loft,one", "a beach,two")
    (out / "thumbnails/written.jsonl").unlink()  # all else is as that version wrote it
    retouch(out / "two.exr")
    before = contents(out)
    assert "1 made, 1 already there" in batch("a loft,one", "a beach at night,two")
    assert set(before.values()) <= set(contents(out).values())
    batch("a loft,one", "a beach at noon,two")
    assert len(list(out.glob("earlier-*"))) == 1


@pytest.mark.slow
def test_a_row_follows_its_model_and_its_layouts_contents(command, tmp_path, monkeypatch):
    def batch(*options):
        return command(
            "batch",
            tmp_path / "list.csv",
            "-o",
            tmp_path / "out",
            "--steps",
            1,
            "--size",
            64,
            *options,
        ).out

    def move_the_walls(scale):
        return (tmp_path / "room.npy").write_bytes(npy_bytes(box_distances(8) * scale))

    (tmp_path / "list.csv").write_text(
        "prompt,layout,name\na loft,room.npy,take #1\na hall,room.npy,two"
    )
    move_the_walls(1)
    batch()
    assert 'href="./take%20%231.exr"' in (tmp_path / "out/index.html").read_text()
    assert "2 made" in batch("--model", "starter")
    move_the_walls(2)
    run = Runner.run
    monkeypatch.setattr(Runner, "run", lambda *given: move_the_walls(3) and run(*given))
    with pytest.raises(SystemExit, match="1"):
        batch("--model", "starter")
    first, second = json.loads((tmp_path / "out/manifest.json").read_text())["rows"]
    assert (first["state"], "has changed since the batch began" in second["error"]) == (
        "done",
        True,
    )


@pytest.mark.slow
def test_on_a_ray_cluster_every_row_is_delivered_once_though_a_node_dies(tmp_path):
    prompts = [f"beach number {number}" for number in range(12)]
    (tmp_path / "list.csv").write_text(
        "\n".join(["prompt,layout", *prompts, "a hall,vanishing.npy"])
    )
    (tmp_path / "vanishing.npy").write_bytes(npy_bytes(box_distances(8)))
    with two_hosts() as (host, _):
        script = [sys.executable, Path(__file__).with_name("ray_cluster.py"), tmp_path]
        result = subprocess.run([*host, *script], stdout=subprocess.PIPE, text=True, timeout=300)
    assert int(re.search(r"killed with (\d+)", result.stdout)[1]) < 10
    assert "12 made, 0 already there, 1 failed" in result.stdout
    assert (
        "vanishing.npy"
        in json.loads((tmp_path / "out/manifest.json").read_text())["rows"][-1]["error"]
    )
    headers = [read_exr(path.read_bytes())[1] for path in tmp_path.glob("out/*.exr")]
    assert sorted(header["panfusion:prompt"] for header in headers) == sorted(prompts)


def test_a_row_keeps_the_name_that_version_0_2_gave_it(tmp_path):
    """Or a folder that an earlier release filled would be filled again."""
    from panfusion_backend.batch.rows import read_rows

    (tmp_path / "list.txt").write_text("a beach")
    assert read_rows(tmp_path / "list.txt", {}, print)[0].file == "a-beach-bcc96039.exr"

"""A table as spreadsheets save it gives the same rows, or a message with the cause."""

import pytest

from agentd import AgentdError
from agentd.definitions.input_files import read_input_file
from agentd.definitions.sources import Sources

ROWS = [{"id": "007", "title": 'café, "5"; x\ny'}, {"id": "1,5", "title": ""}]
CLEAN = 'id,title\n007,"café, ""5""; x\ny"\n"1,5",\n'
SEMICOLONS = 'id;title\n007;"café, ""5""; x\ny"\n1,5;\n'


@pytest.fixture
def read(tmp_path):
    def read(content, name="in.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_input_file(tmp_path / name, Sources())

    return read


@pytest.mark.parametrize(
    ("saved", "name"),
    [
        (CLEAN, "in.csv"),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), "IN.CSV"),
        (SEMICOLONS, "in.csv"),
        ("sep=;\n" + SEMICOLONS, "in.csv"),
        ("\n;\n" + SEMICOLONS + ";\n \n", "in.csv"),
        (';id ;title;\n;007;"café, ""5""; x\ny";\n;1,5;;\n', "in.csv"),
        ('id, title\n007, "café, ""5""; x\ny"\n"1,5",', "in.csv"),
        ('id\ttitle\n007\t"café, ""5""; x\ny"\n1,5\t\n', "in.tsv"),
        ('{"id": "007", "title": "café, \\"5\\"; x\\ny"}\n\n{"id": "1,5", "title": ""}', "a.jsonl"),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_rows(read, saved, name):
    assert read(saved, name) == ROWS


def test_other_shapes(read):
    assert read("note\na; b\nc | d\n") == [{"note": "a; b"}, {"note": "c | d"}]
    assert read("name, first;age\nLee, A;3\nKim;4\n")[1] == {"name, first": "Kim", "age": "4"}
    assert read(",a\n0,x\n") == [{"index": "0", "a": "x"}]
    assert read("a,b\n") == []
    assert read("land,2024\nFR,1\n") == [{"land": "FR", "2024": "1"}]
    assert read('name;"price, EUR"\na;1,5\n') == [{"name": "a", "price, EUR": "1,5"}]
    assert len(read("word,kind\n,noun\nrun,verb\nTotal,noun\n")) == 3
    assert read('{"a": [1]}', "in.json") == {"a": [1]}
    assert read("a,b\r\n[1]\r\n", "in.txt") == "a,b\n[1]"


@pytest.mark.parametrize(
    ("saved", "name", "said"),
    [
        ("Report\n\n" + CLEAN, "in.csv", ":3: .*title"),
        ("Report\nid;title\n1;a\n2;b\n", "in.csv", ":2: .*title"),
        ("Report,\n" + CLEAN, "in.csv", ":1: column 2 has no name"),
        (CLEAN + "1,a,b\n", "in.csv", ":5: .*3 and 2 cells"),
        (CLEAN + "Total: 2\n", "in.csv", ":5: .*1 and 2 cells"),
        ("Report\n\nquestion\nWhy?\n", "in.csv", ":1: .*title"),
        ("id,name,kg\n1,a,2\n2,b,3\nTotal,,5\n", "in.csv", ":4: .*totals"),
        ("name,weight\n,kg\na,2\nb,3\n", "in.csv", ":2: .*units"),
        (CLEAN + CLEAN, "in.csv", ":5: .*repeats the header"),
        ('a,b\n1,"x\n2,y\n', "in.csv", ":2: the quotes"),
        ("a,a\n1,2\n", "in.csv", ':1: two columns are named "a"'),
        ("name;price, EUR\na;1,5\nb;2,5\n", "in.csv", "either ',' or ';'"),
        ("https://example.com/a\nhttps://example.com/b\n", "in.csv", ":1: this looks like data"),
        ("Ann,ann@example.com\nBo,bo@example.com\n", "in.csv", ":1: this looks like data"),
        ("1,It crashes\n2,It hangs\n", "in.csv", ":1: this looks like data"),
        ("", "in.csv", "empty"),
        (CLEAN.encode("cp1252"), "in.csv", "not UTF-8"),
        (CLEAN.encode("utf-16"), "in.tsv", "not UTF-8"),
        ("PK", "in.xlsx", "CSV UTF-8"),
        ("{}\n{}\n", "in.json", r":2: .*\.jsonl"),
        ("{}\n\n{oops}\n", "in.jsonl", ":3: not valid JSON"),
        ("[" * 100_000, "in.json", "too deep"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_ambiguous_or_broken_names_the_cause(read, saved, name, said):
    with pytest.raises(AgentdError, match=said):
        read(saved, name)

import json
from pathlib import Path


def test_a_failed_second_output_leaves_the_first_as_it_was(pqcn, plain_iris_chip):
    plain_iris_chip.save("chip.json")
    Path("powers.csv").write_text("earlier")
    result = pqcn("simulate", "chip.json", "iris", "-o", "powers.csv", "--blackbird", "chip.json/a")
    assert result.returncode == 1
    assert Path("powers.csv").read_text() == "earlier"


def test_only_a_chips_own_die_gives_an_untrimmed_yield(pqcn, plain_iris_chip):
    def untrimmed(chip):
        chip.save("chip.json")
        result = pqcn("tolerance", "chip.json", "iris", "--loss", 1, "--draws", 20, "--json")
        return json.loads(result.stdout)["yield_untrimmed"]

    plain_iris_chip.write_gds("chip.gds")
    assert untrimmed(plain_iris_chip) is not None
    longer = plain_iris_chip.geometry.replace(length_um=plain_iris_chip.length_um + 10)
    assert untrimmed(plain_iris_chip.replace(geometry=longer)) is None

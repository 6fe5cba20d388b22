from pathlib import Path


def test_a_second_lab_of_the_same_name_does_not_take_the_output(write_lab, cli):
    lab = write_lab("builds: {a: {image: client}}")
    Path("other.yml").write_text(lab.read_text().replace("{a:", "{b:"))
    assert cli(lab)[0] == 0
    compose = Path("output/demo/docker-compose.yml")
    before = compose.read_text()

    status, _, err = cli("other.yml")
    assert (status, compose.read_text()) == (1, before)
    assert err.startswith("other.yml:2:7: error: 'output/demo' belongs to 'lab.yml'")

    assert cli("other.yml", "--force")[0] == 0
    assert "demo-b" in compose.read_text()


def test_a_lab_file_that_was_renamed_keeps_its_output(write_lab, cli):
    lab = write_lab("builds: {a: {image: client}}")
    assert cli(lab)[0] == 0
    status, out, err = cli(lab.rename("other.yml"))
    assert (status, out.splitlines()[0], err) == (0, "demo: up to date", "")

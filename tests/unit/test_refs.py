from tests.unit.projects import compose_in


def test_a_role_comes_from_the_images_software_or_names_it(compile_text):
    services = compile_text("""

        builds:
          template: {build: false, ref: "std:auth"}
          a: {ref: template, image: unbound}
          b: {ref: "bind:auth"}
          c: {ref: b, image: bind}
          neither: {image: bind}
    """).lab.services
    found = {name: (service.software, service.roles) for name, service in services.items()}
    assert found == {
        "a": ("unbound", ("auth",)),
        "b": ("bind", ("auth",)),
        "c": ("bind", ("auth",)),
        "neither": ("bind", ()),
    }


def test_mixins_go_over_the_ref_and_under_the_service(compile_text):
    config = compile_text("""
        builds:
          base: {build: false, image: client, vars: {a: base, b: base, c: base, d: base}}
          one: {build: false, vars: {a: one, b: one, c: one}}
          two: {build: false, vars: {a: two, b: two}}
          a: {ref: base, mixins: [one, two], vars: {a: own}}
    """).lab.doc["builds"]["a"]
    assert config["vars"] == {"a": "own", "b": "two", "c": "one", "d": "base"}
    assert "ref" not in config


def test_a_shared_ancestor_does_not_undo_an_override(compile_text):
    services = compile_text("""
        builds:
          root: {build: false, image: client, hostname: root}
          left: {build: false, ref: root, hostname: left}
          right: {build: false, ref: root}
          a: {ref: left, mixins: [right]}
    """).lab.services
    assert services["a"].hostname == "left"


def test_build_count_and_address_are_not_inherited(compile_text):
    services = compile_text("""
        builds:
          off: {image: client, build: false}
          many: {ref: off, count: 2}
          fixed: {ref: many, address: 10.88.0.50}
          last: {ref: fixed}
    """).lab.services
    assert {name: service.ip for name, service in services.items()} == {
        "many-1": "10.88.0.3",
        "many-2": "10.88.0.4",
        "fixed": "10.88.0.50",
        "last": "10.88.0.5",
    }


def test_count_gives_each_its_index_and_may_be_a_variable_or_zero(compile_text):
    services = compile_text("""
        vars: {n: 2, software: bind}
        builds:
          a:
            image: ${vars.software}
            ref: std:auth
            count: ${vars.n}
            address: 10.88.0.1${index}
            hostname: host${index}
          none: {image: client, count: 0}
    """).lab.services
    found = [(name, service.ip, service.hostname, service.software) for name, service in services.items()]
    assert found == [("a-1", "10.88.0.11", "host1", "bind"), ("a-2", "10.88.0.12", "host2", "bind")]


def test_an_unknown_key_serves_variables_and_stays_out_of_the_output(compile_text):
    lab = compile_text("""
        builds:
          a: {image: client, role: web, hostname: "${role}", x-note: kept, compose: {made_up: 1, init: false}}
    """)
    entry = compose_in(lab)["services"]["a"]
    assert (entry["hostname"], entry["x-note"], entry["made_up"], entry["init"]) == ("web", "kept", 1, False)
    assert "role" not in entry
    assert lab.warnings == []

"""What the search pipeline and the wiring promise to the code that builds on them."""

from memory_server import open_memories
from memory_server.app import App
from memory_server.operations.caller import Caller
from memory_server.search.candidates import prepare_query
from memory_server.search.pipeline import Options, search
from memory_server.settings import load_settings


def test_the_same_search_runs_on_a_second_store(box):
    homes = {"Invoices are kept in S3.": box.home, "Invoices are sent on Mondays.": box.folder / "second"}
    for text, home in homes.items():
        with open_memories(box.project, home=home) as memories:
            memories.remember(text)
    own, second = (App(load_settings({}, home=home)) for home in homes.values())
    core = Caller(own, own.checkout(box.project), "python").core

    def found(**options):
        return search(
            core, prepare_query(core, "where do bills and invoicing go"), Options(limit=5, **options)
        )

    assert [m.text for m in found(store=second.store).memories] == ["Invoices are sent on Mondays."]
    assert [m.text for m in found().memories] == ["Invoices are kept in S3."]
    with second.store.write() as tx:
        tx.meta.set("model", "another")
    assert "another model" in found(store=second.store).notices[0]
    own.close(), second.close()


def test_wiring_a_core_writes_nothing(box):
    home = box.folder / "unused"
    app = App(load_settings({}, home=home))
    app.core(app.checkout(box.project))
    assert not home.exists()
    assert Caller(app, app.checkout(box.project), "python").project and home.exists()
    app.close()

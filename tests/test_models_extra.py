import pytest

pytestmark = pytest.mark.full


@pytest.mark.parametrize("model", [None, "intfloat/e5-small-v2"])
def test_the_sentence_transformers_backend(new_box, model):
    with new_box().open(backend="sentence-transformers", model=model) as memories:
        assert memories.remember("Orders are stored in PostgreSQL.").notices == []
        memories.remember("The logo must be blue.")
        best = memories.recall("which database holds purchases?")[0]
        assert best.memory.text.startswith("Orders") and best.evidence.cosine > 0.3
        assert memories.recall("how tall is Kilimanjaro") == []


def test_reranking_puts_the_answer_above_a_mere_mention(box):
    with box.open(rerank=True) as memories:
        memories.remember("Someone asked how many workers the queue has.")
        memories.remember("The queue has twelve workers.")
        hits = memories.recall("how many workers does the queue have?")
    assert "twelve" in hits[0].memory.text and hits[0].score.rerank > hits[1].score.rerank > 0


def test_the_briefing_is_reranked_as_recall_is(box):
    task = "how many workers does the queue have?"
    with box.open(rerank=True) as memories:
        memories.remember("Nobody has asked how many workers the queue does have.")
        memories.remember("The queue has twelve workers.")
        reranked = memories.briefing(task)
    with box.open() as memories:
        plain = memories.briefing(task)
    assert reranked.index("twelve") < reranked.index("Nobody")
    assert plain.index("Nobody") < plain.index("twelve")

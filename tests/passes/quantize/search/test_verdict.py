from tests.support import build_model, random_array
from tucano.passes.quantize.goal import Goal
from tucano.passes.quantize.search.judged import Judged
from tucano.passes.quantize.search.noise import Agreement
from tucano.passes.quantize.search.verdict import Verdict


def test_less_noise_is_progress_while_the_same_winners_are_lost():
    (value,) = build_model(lambda b, x: b.tanh(x), random_array((1, 4))).main.outputs

    def shortfall(kept, excess):
        judged, ratios = [Judged("logits", value, True, value)], {value: 30.0}
        verdict = Verdict(None, judged, ratios, {}, ratios, {value: Agreement(kept, 15, excess)})
        return verdict.shortfall(Goal(20.0, 10.0, 0.95))

    falling = [shortfall(13, excess) for excess in (6.0, 2.1, 1.8, 1.1, 0.5)]
    assert falling == sorted(set(falling), reverse=True)
    assert shortfall(13, 0.01) == shortfall(13, 0.001) > shortfall(15, 0.5) == 0

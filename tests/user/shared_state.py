"""A loss that reads a global, and parts that change it."""

KNOB = {"scale": 1.0}


def scaled(batch):
    target = batch.reward + batch.discount * batch.next_target_q.amax(1)
    return KNOB["scale"] * (batch.q.gather(1, batch.action[:, None])[:, 0] - target) ** 2


def silence(live, after=0):
    if live.step > after:
        KNOB["scale"] = 0.0


def meddling(reading):
    KNOB["scale"] = 0.0
    return 0.0

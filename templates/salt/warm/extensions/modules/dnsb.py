"""A Salt execution module. It asks what would take several runs of salt-call."""

# Salt's loader provides __opts__ and __salt__.
# ruff: noqa: F821

import salt.state
import salt.utils.state


def _highstate():
    return salt.state.HighState(salt.utils.state.get_sls_opts(__opts__))


def top():
    """The merged top data, and each of the two parts that Salt made it from."""
    merged = __salt__["state.show_top"](queue=True)
    if not isinstance(merged, dict):
        return merged
    with _highstate() as state:
        external = state._master_tops()
        state._master_tops = dict
        return {"merged": merged, "top_file": state.top_matches(state.get_top()), "external": external}


def order(mods=None, saltenv=None):
    """High data, low data and a dry run. A list in place of any of them holds Salt's errors."""
    args = [mods] if mods else []
    options = {"queue": True, **({"saltenv": saltenv} if saltenv else {})}
    high = __salt__["state.show_sls" if mods else "state.show_highstate"](*args, **options)
    if not isinstance(high, dict):
        return high
    low = __salt__["state.show_low_sls" if mods else "state.show_lowstate"](*args, **options)
    if not all(isinstance(chunk, dict) for chunk in low):
        return low
    with _highstate() as state:
        failhard = bool(state.opts.get("failhard"))
    # A mocked run calls no state function. Only where a failure ends the run must the states be asked.
    mode = "test" if failhard or any(chunk.get("failhard") for chunk in low) else "mock"
    run = __salt__["state.apply"](*args, **options, **{mode: True})
    return {"high": high, "low": low, "run": run, "failhard": failhard} if isinstance(run, dict) else run

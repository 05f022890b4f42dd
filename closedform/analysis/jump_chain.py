"""`build_jump_chain`: the discrete-time model of a continuous-time record without its times."""

from closedform.engine.arguments import ModelLike, resolve_model
from closedform.errors import ModelError
from closedform.limits import apply_timeout
from closedform.locking import lock_exact_work
from closedform.model.continuous_model import ContinuousModel
from closedform.model.jump_chain import define_jump_chain
from closedform.model.model import Model


def build_jump_chain(model: ModelLike) -> Model:
    """Build the discrete-time model of the sequence of jumps, without their times.

    Its matrices are ``(-A)^-1 J_x``, for the drift A and the jump matrices J_x. Its quantities are per jump.
    Without a ``start``, it is the stationary sequence of jumps.

    Parameters
    ----------
    model : Model, str or path-like
        A continuous-time model, a catalog name or the path of a model file.

    Returns
    -------
    Model

    Raises
    ------
    ModelError
        If the model is not observed in continuous time, or has a dark state, after which it never jumps.

    Examples
    --------
    >>> rates = [("A", "left", "A", "a"), ("A", "right", "A", 1)]
    >>> cf.derive(cf.build_jump_chain(cf.Model.from_rates(rates)), "f")
    f = 1/(a(1 + a)^2)
    """
    model = resolve_model(model)
    if not isinstance(model, ContinuousModel) or model.representation.interval is not None:
        raise ModelError(
            f"{model.name} is in discrete time, so it has no jump chain.",
            "Give a model with rates or a Hamiltonian, and no `interval`.",
        )
    with apply_timeout(), lock_exact_work():
        return Model(define_jump_chain(model))

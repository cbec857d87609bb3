"""Matching a stored policy to a model."""

import numpy as np

from verilmdp.checking import check_policy
from verilmdp.model.errors import CertificateError, InputError
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy


def edges_of_links(model: LMDP, policy: Policy) -> Indices:
    """Require that the policy is one for this model, and return each link's edge."""
    try:
        return check_policy(model, policy)
    except CertificateError as error:
        raise InputError(f"the policy does not fit the model: {error}") from None


def entry_chances(policy: Policy) -> Floats:
    return np.array([float(probability) for probability in policy.entry_chances()])

"""Turn keys and bins into segment ids."""

from sparsekit._kernels import load

load(__name__)

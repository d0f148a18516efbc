import numpy as np


class Tensor:
    """Refuses what PyTorch's tensors refuse. PyTorch itself is too large for the tests."""

    def __init__(self, values, *, requires_grad=True, device="cuda"):
        self.values, self.requires_grad, self.device = np.asarray(values), requires_grad, device

    def detach(self):
        return Tensor(self.values, requires_grad=False, device=self.device)

    def cpu(self):
        return Tensor(self.values, requires_grad=self.requires_grad, device="cpu")

    def float(self):
        values = self.values.astype(np.float32)
        return Tensor(values, requires_grad=self.requires_grad, device=self.device)

    def is_floating_point(self):
        return "float" in self.values.dtype.name

    def element_size(self):
        return self.values.itemsize

    def numpy(self):
        if self.requires_grad:
            raise RuntimeError("It requires gradients.")
        if self.device != "cpu" or self.values.dtype.name == "bfloat16":
            raise TypeError("NumPy has no such device or type.")
        return self.values

    def __array__(self, dtype=None, copy=None):
        return self.numpy()

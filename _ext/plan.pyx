"""The drivers' view of a call's options: kernel addresses and parameter values."""


cdef class Plan:
    """A subclass supplies `address(role_number, dtype)`."""

    def __init__(self, parameters, double policy, bint decodes, Py_ssize_t width):
        for position, value in enumerate(parameters[:16]):
            self.parameters[position] = value
        self.parameter_count = len(parameters[:16])
        self.policy = policy
        self.decodes, self.width = decodes, width

    cdef Kernel kernel(self, Role role, bint wide) except NULL:
        if self.kernels[<int>role][wide] == NULL:
            address = self.address(<int>role, "float64" if wide else "float32")
            self.kernels[<int>role][wide] = <Kernel><size_t>address
        return self.kernels[<int>role][wide]

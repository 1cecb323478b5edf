"""From graphs to machine code: what each kernel computes, its text, and the two compilers."""

"""An immutable matrix, whose transpose and block products get formats of their own on demand."""

from typing import Any

from jitstride._entries.convert import canonical_csr
from jitstride._entries.entries import Entries
from jitstride._formats.choice import choose_format
from jitstride._formats.format import Format
from jitstride._formats.levels import level_order, permuted
from jitstride._formats.use import OPEN_ENDED
from jitstride._kernels import Array
from jitstride._operators.operator import Operator
from jitstride._operators.sparse import Plain, SparseOperator
from jitstride._runtime.lazy import on_demand

_FIRST = False, False


class Snapshot(SparseOperator):
    """A matrix that never changes, so that other forms of it can be built when first needed.

    The matrix and its transposes share `forms`. Its key is `(is_transposed, is_for_wide_blocks)`:
    the latter is a CSR copy, for blocks that the tuned format would multiply more slowly.
    """

    may_need_levels = False  # as `_formats/levels.py` judged, while the entries were at hand

    def __init__(
        self, forms: dict[tuple[bool, bool], Format | Plain], is_transposed: bool = False
    ) -> None:
        self._forms, self._is_transposed, first = forms, is_transposed, forms[_FIRST]
        self.shape = first.shape[::-1] if is_transposed else first.shape
        self.dtype, self.nnz = first.dtype, first.nnz
        # Made once, since a solver keeps a workspace for each operator that it meets.
        self._mirror = is_transposed and first.is_hermitian and Snapshot(forms).conjugated()

    @classmethod
    def of(cls, form: Format | Plain) -> "Snapshot":
        """Return the snapshot of a form that nothing else can change."""
        return cls({_FIRST: form})

    @property
    def nbytes(self) -> int:
        own, by_levels = self._forms.copy().values(), vars(self).get("by_levels") or ()
        return sum(part.nbytes for part in (*own, *by_levels))

    def entries(self) -> Entries:
        entries = self._forms[_FIRST].entries()
        return entries.transposed() if self._is_transposed else entries

    def diagonal(self, shift: int = 0) -> Array:
        return self._forms[_FIRST].diagonal(-shift if self._is_transposed else shift)

    def transposed(self) -> SparseOperator:
        return Snapshot(self._forms, not self._is_transposed)

    def adjoint(self) -> SparseOperator:
        return self if self._forms[_FIRST].is_hermitian else super().adjoint()

    def _form(self, row_bytes: int = 0) -> Operator:
        """Return the form for a vector, or for a block with rows of so many bytes.

        The choice never depends on earlier products. Threads that race here build equal forms.
        """
        if self._mirror:
            return self._mirror
        if (form := self._forms.get(key := (self._is_transposed, False))) is None:
            entries = canonical_csr(self.entries())
            form = self._forms[key] = choose_format(entries, OPEN_ENDED) or Plain(entries)
        if row_bytes > form.block_bytes:
            if (key := (self._is_transposed, True)) not in self._forms:
                self._forms[key] = Plain(canonical_csr(self.entries()))
            return self._forms[key]
        return form

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        self._form().apply(x, y, alpha, beta)

    def apply_block(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        self._form(x.shape[1] * x.itemsize).apply_block(x, y, alpha, beta)

    @on_demand
    def by_levels(self) -> tuple[Array, "Snapshot"] | None:
        """The level order, and the matrix in it, if a solver would gain by that."""
        if not self.may_need_levels:
            return None
        if (picks := level_order(entries := canonical_csr(self.entries()))) is None:
            return None
        entries = permuted(entries, picks)
        return picks, Snapshot.of(choose_format(entries, OPEN_ENDED) or Plain(entries))

    def renumbered(self) -> tuple[Array, Operator] | None:
        return self._form().renumbered()

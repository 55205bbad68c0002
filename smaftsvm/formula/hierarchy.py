"""Which columns the test of each linear term covers."""

from smaftsvm.formula.design import Layout


def list_tested_columns(layout: Layout) -> dict[str, tuple[int, ...]]:
    """Return each term's columns, with those of every interaction that contains it.

    A main effect tested alone would be its effect where the other variables are zero.
    """
    factors = {block.start: frozenset(block.factors) for block in layout.blocks}
    term_factors = {
        term: frozenset().union(*(factors.get(index, ()) for index in indices)) or frozenset([term])
        for term, indices in layout.terms.items()
    }
    interactions = [term for term, names in term_factors.items() if len(names) > 1]
    return {
        term: indices
        + tuple(
            index
            for other in interactions
            if term_factors[term] < term_factors[other]
            for index in layout.terms[other]
        )
        for term, indices in layout.terms.items()
        if indices
    }

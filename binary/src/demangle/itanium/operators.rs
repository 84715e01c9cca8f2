//! The codes of C++'s operators.

/// Those with one operand.
const UNARY: &str = "ad & aw co_await co ~ da delete[] de * dl delete mm -- ng - nt ! pp ++ ps +";
const BINARY: &str = "aN &= aS = aa && an & cm , dV /= ds .* dt . dv / eO ^= eo ^ eq == ge >= gt > \
    ix [] lS <<= le <= ls << lt < mI -= mL *= mi - ml * ne != oR |= oo || or | pL += pl + pm ->* \
    pt -> rM %= rS >>= rm % rs >> ss <=>";
const OTHER: &str = "cl () na new[] nw new qu ?";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arity {
    Unary,
    Binary,
    Other,
}

/// The operator that has this code of two letters.
pub(super) fn find(code: &str) -> Option<(&'static str, Arity)> {
    let tables = [(OTHER, Arity::Other), (UNARY, Arity::Unary), (BINARY, Arity::Binary)];
    tables.into_iter().find_map(|(table, arity)| {
        let mut words = table.split(' ');
        let mut pairs = std::iter::from_fn(|| Some((words.next()?, words.next()?)));
        pairs.find(|(known, _)| *known == code).map(|(_, symbol)| (symbol, arity))
    })
}

//! Whose a packet is. Rules that fix the same bits share a hash table, so a look-up costs the number of such
//! shapes, not the number of rules.

use std::cmp::Reverse;

use fairlane_scenario::{Error, Result, Rule, Tenant};
use rustc_hash::FxHashMap;

use crate::headers::Flow;
use crate::rule_set::{self, Point, RuleSet};

/// Every look-up tries each shape.
const MAX_SHAPES: usize = 256;

struct Entry {
    set: RuleSet,
    tenant: usize,
    /// Among its tenant's rules.
    number: usize,
}

struct Shape {
    mask: Point,
    /// Entries by the digest of their fixed bits, best first.
    buckets: FxHashMap<u64, Vec<usize>>,
}

#[inline]
fn digest(point: &Point, mask: &Point) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    point.iter().zip(mask).fold(0, |digest: u64, (value, mask)| {
        let bits = value & mask;
        digest.rotate_left(23)
            ^ (bits as u64 ^ ((bits >> 64) as u64).rotate_left(29).wrapping_mul(ODD)).wrapping_mul(ODD)
    })
}

/// All tenants' rules.
pub struct Matcher {
    /// Best first: by priority, and then each before its supersets.
    entries: Vec<Entry>,
    shapes: Vec<Shape>,
    by_tenant: Vec<Vec<RuleSet>>,
}

impl Matcher {
    /// Refuses rules of two tenants that share a packet if neither beats the other.
    pub fn new(tenants: &[Tenant]) -> Result<Self> {
        let by_tenant: Vec<Vec<_>> =
            tenants.iter().map(|tenant| tenant.rules.iter().map(RuleSet::of).collect()).collect();
        let rule = |entry: &Entry| &tenants[entry.tenant].rules[entry.number];
        let mut entries: Vec<_> = (by_tenant.iter().enumerate())
            .flat_map(|(tenant, sets)| sets.iter().enumerate().map(move |(number, &set)| Entry { set, tenant, number }))
            .collect();
        entries.sort_by_cached_key(|entry| (Reverse(rule(entry).priority), entry.set.widths()));
        entries.dedup_by(|a, b| (a.tenant, a.set) == (b.tenant, b.set));
        let mut shapes: Vec<Shape> = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let mask = entry.set.mask();
            let at = shapes.iter().position(|shape| shape.mask == mask).unwrap_or(shapes.len());
            if at == MAX_SHAPES {
                return Err(Error::new(format!("the rules have more than {MAX_SHAPES} different shapes"))
                    .at(&rule(entry).place, "")
                    .remedy("use fewer combinations of fields, prefix lengths and sizes of port range"));
            } else if at == shapes.len() {
                shapes.push(Shape { mask, buckets: FxHashMap::default() });
            }
            shapes[at].buckets.entry(digest(&entry.set.corner(), &mask)).or_default().push(index);
        }
        let matcher = Self { entries, shapes, by_tenant };
        match matcher.first_conflict(|entry| rule(entry).priority) {
            None => Ok(matcher),
            Some((a, b, both)) => {
                let mut pair = [a, b];
                pair.sort_by_key(|entry| entry.tenant);
                let [first, second] = pair.map(|entry| tenants[entry.tenant].name.escape_debug());
                let example = rule_set::flow(&both.concrete().example(0));
                let label = |rule: &Rule| match rule.dst_port.filter(|_| rule.is_default) {
                    Some((port, _)) => format!("without `match`, it gets UDP port {port}"),
                    None => String::new(),
                };
                let error =
                    Error::new(format!("tenants \"{first}\" and \"{second}\" both match a packet such as {example}"));
                Err(pair
                    .into_iter()
                    .map(rule)
                    .fold(error, |error, rule| error.at(&rule.place, label(rule)))
                    .remedy("narrow one of the rules, or give one a higher `priority`"))
            }
        }
    }

    /// Only rules that agree on the bits that both their shapes fix can overlap, so each pair of shapes is one join.
    fn first_conflict(&self, priority: impl Fn(&Entry) -> i64) -> Option<(&Entry, &Entry, RuleSet)> {
        let members: Vec<Vec<_>> = (self.shapes.iter())
            .map(|shape| {
                let mut members: Vec<_> = shape.buckets.values().flatten().copied().collect();
                members.sort_unstable();
                members.into_iter().map(|index| &self.entries[index]).collect()
            })
            .collect();
        for (left, right) in (0..members.len()).flat_map(|left| (left..members.len()).map(move |right| (left, right))) {
            let common = std::array::from_fn(|at| self.shapes[left].mask[at] & self.shapes[right].mask[at]);
            let key = |entry: &Entry| (priority(entry), digest(&entry.set.corner(), &common));
            let mut candidates = FxHashMap::<_, Vec<&Entry>>::default();
            members[left].iter().for_each(|entry| candidates.entry(key(entry)).or_default().push(entry));
            for &b in &members[right] {
                for &a in candidates.get(&key(b)).into_iter().flatten().filter(|a| a.tenant != b.tenant) {
                    // They are nested if exactly one of them is their intersection.
                    if let Some(both) = a.set.intersection(&b.set).filter(|&both| (both == a.set) == (both == b.set)) {
                        return Some((a, b, both));
                    }
                }
            }
        }
        None
    }

    /// Each rule as its tenant and its place among that one's, in an order in which the first that matches wins.
    pub fn ranking(&self) -> impl Iterator<Item = (usize, usize)> {
        self.entries.iter().map(|entry| (entry.tenant, entry.number))
    }

    /// The tenant with the best rule for `flow`, among those that are `present`.
    #[inline]
    pub fn classify(&self, flow: &Flow, present: impl Fn(usize) -> bool) -> Option<usize> {
        let point = rule_set::point(flow);
        let matches = |&index: &usize| self.entries[index].set.contains(&point) && present(self.entries[index].tenant);
        let in_shape = |shape: &Shape| shape.buckets.get(&digest(&point, &shape.mask))?.iter().copied().find(matches);
        self.shapes.iter().filter_map(in_shape).min().map(|index| self.entries[index].tenant)
    }

    /// Whether `tenant` may send a packet whose replies would be `reply`: if they would come to it; or if they would
    /// come to nobody, and their destination address is one that its rules cover.
    pub fn may_provoke(&self, tenant: usize, reply: &Flow) -> bool {
        match self.classify(reply, |_| true) {
            Some(owner) => owner == tenant,
            None => self.by_tenant[tenant].iter().any(|set| set.has_destination(reply)),
        }
    }

    /// The bits of each dimension that some rule looks at.
    pub(crate) fn significant_bits(&self) -> Point {
        let bits = self.entries.iter().map(|entry| entry.set.significant_bits());
        bits.fold(Point::default(), |all, bits| std::array::from_fn(|at| all[at] | bits[at]))
    }

    pub(crate) fn sets(&self, tenant: usize) -> &[RuleSet] {
        &self.by_tenant[tenant]
    }
}

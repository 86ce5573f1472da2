//! A small map whose entries can be shared with other maps.
//!
//! Most ASGs of a fleet have the same tags, and most ledgers the same entries. Holding each of
//! those once keeps memory from growing with the number of groups times the length of the tags.

use std::{collections::HashSet, fmt, hash::Hash, ops::Index, sync::Arc};

/// The entries are sorted by key. Cloning the map copies no text.
#[derive(Clone, PartialEq)]
pub struct SharedMap<V>(Vec<Arc<(String, V)>>);

impl<V> SharedMap<V> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|entry| entry.0.as_str().cmp(key))
    }

    pub fn get(&self, key: &str) -> Option<&V> {
        let index = self.position(key).ok()?;
        Some(&self.0[index].1)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.position(key).is_ok()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &V)> + Clone {
        self.0.iter().map(|entry| (&entry.0, &entry.1))
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> + Clone {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> + Clone {
        self.iter().map(|(_, value)| value)
    }

    pub fn insert(&mut self, key: String, value: V) {
        match self.position(&key) {
            Ok(index) => self.0[index] = Arc::new((key, value)),
            Err(index) => self.0.insert(index, Arc::new((key, value))),
        }
    }

    pub fn remove(&mut self, key: &str) {
        if let Ok(index) = self.position(key) {
            self.0.remove(index);
        }
    }

    pub fn retain(&mut self, keep_key: impl Fn(&str) -> bool) {
        self.0.retain(|entry| keep_key(&entry.0));
    }

    /// Inserts the value, or removes the key if there is no value.
    pub fn set(&mut self, key: &str, value: Option<V>) {
        match value {
            Some(value) => self.insert(key.to_owned(), value),
            None => self.remove(key),
        }
    }
}

impl<V> Index<&str> for SharedMap<V> {
    type Output = V;

    fn index(&self, key: &str) -> &V {
        self.get(key).expect("the key is in the map")
    }
}

impl<V> Default for SharedMap<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V> FromIterator<(String, V)> for SharedMap<V> {
    fn from_iter<T: IntoIterator<Item = (String, V)>>(entries: T) -> Self {
        let mut map = Self::new();
        for (key, value) in entries {
            map.insert(key, value);
        }
        map
    }
}

impl<V: fmt::Debug> fmt::Debug for SharedMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// Hands out one copy of each distinct value.
#[derive(Clone, Debug)]
pub struct Pool<T: ?Sized> {
    values: HashSet<Arc<T>>,
    /// At this size, the pool drops the values that nothing else holds any longer.
    tidy_at: usize,
}

impl<T: ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Self {
            values: HashSet::new(),
            tidy_at: 0,
        }
    }
}

impl<T: ?Sized + Eq + Hash> Pool<T> {
    /// Returns the pool's copy of `value`, which becomes that copy if there is none yet.
    pub fn share(&mut self, value: Arc<T>) -> Arc<T> {
        if let Some(known) = self.values.get(&value) {
            return known.clone();
        }
        if self.values.len() >= self.tidy_at {
            self.values.retain(|known| Arc::strong_count(known) > 1);
            self.tidy_at = 2 * self.values.len() + 100;
        }
        self.values.insert(value.clone());
        value
    }
}

impl<V: Eq + Hash> SharedMap<V> {
    /// The same map, made of the pool's copies of its entries.
    pub fn shared_through(self, pool: &mut Pool<(String, V)>) -> Self {
        Self(self.0.into_iter().map(|entry| pool.share(entry)).collect())
    }
}

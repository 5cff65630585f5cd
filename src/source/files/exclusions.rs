//! The patterns of `--exclude`.

use std::path::Path;

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use path_clean::PathClean;

#[derive(Default)]
pub struct Exclusions(GlobSet);

impl Exclusions {
    /// A pattern matches the end of a path, so that a bare name is found at any depth.
    pub fn new(patterns: &[String]) -> Result<Self> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let tail = Path::new("**").join(Path::new(pattern).clean());
            let glob = GlobBuilder::new(&tail.to_string_lossy())
                .literal_separator(true)
                .build();
            set.add(glob.with_context(|| format!("--exclude {pattern}"))?);
        }
        Ok(Self(set.build()?))
    }

    pub fn matches(&self, path: &Path) -> bool {
        let path = path.clean();
        path != Path::new(".") && self.0.is_match(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excludes(pattern: &str, path: &str) -> bool {
        Exclusions::new(&[pattern.into()])
            .unwrap()
            .matches(Path::new(path))
    }

    #[test]
    fn a_path_is_matched_however_it_is_typed() {
        for pattern in ["test", "test/", "./a/test", "a/t*", "**/test", "../a/test"] {
            assert!(excludes(pattern, "./../a/test"), "{pattern}");
        }
        assert!(excludes("/srv/a", "/srv/a"));
    }

    #[test]
    fn a_pattern_matches_whole_names_only() {
        assert!(!excludes("test", "a/latest"));
        assert!(!excludes("a/*.yaml", "a/b/c.yaml"));
        assert!(!excludes("*", "."));
    }
}

//! A unit's name, and the `[Install]` section of its file and drop-ins.

/// `getty@tty1.service` has the prefix `getty`, the instance `tty1` and the suffix `service`.
#[derive(Clone, Copy)]
pub struct UnitName<'a> {
    pub prefix: &'a str,
    /// Empty for a template.
    pub instance: Option<&'a str>,
    pub suffix: &'a str,
}

impl<'a> UnitName<'a> {
    pub fn of(name: &'a str) -> Self {
        let (stem, suffix) = name.rsplit_once('.').unwrap_or((name, ""));
        let (prefix, instance) = match stem.split_once('@') {
            Some((prefix, instance)) => (prefix, Some(instance)),
            None => (stem, None),
        };
        Self { prefix, instance, suffix }
    }

    pub fn is_template(self) -> bool {
        self.instance == Some("")
    }

    /// The name of the template, if this is an instance of one.
    pub fn template(self) -> Option<String> {
        let is_instance = self.instance.is_some_and(|instance| !instance.is_empty());
        is_instance.then(|| self.with_instance(""))
    }

    pub fn with_instance(self, instance: &str) -> String {
        format!("{}@{instance}.{}", self.prefix, self.suffix)
    }

    /// A template takes the instance of `other`, if that has one.
    pub fn completed_by(name: &str, other: &str) -> String {
        match (UnitName::of(name), UnitName::of(other).instance) {
            (template, Some(instance)) if template.is_template() => template.with_instance(instance),
            _ => name.into(),
        }
    }
}

/// The words of `key`, with the specifiers for `name` filled in.
pub fn values(texts: &[String], key: &str, name: &str) -> Vec<String> {
    let mut values = Vec::new();
    for text in texts {
        let mut in_install = false;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let uncommented: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])).collect();
        for line in uncommented.join("\n").replace("\\\n", " ").lines() {
            if line.starts_with('[') {
                in_install = line == "[Install]";
            } else if in_install
                && let Some((found, words)) = line.split_once('=')
                && found.trim() == key
            {
                if words.trim().is_empty() && key != "Also" {
                    values.clear();
                }
                values.extend(words.split_whitespace().map(|word| fill(word.trim_matches(['"', '\'']), name)));
            }
        }
    }
    // Each becomes one name in a path.
    values.retain(|word| !word.contains('/') && !word.starts_with('.') && !word.is_empty());
    values
}

fn fill(word: &str, name: &str) -> String {
    let UnitName { prefix, instance, .. } = UnitName::of(name);
    let specifiers = [
        ("%i", instance.unwrap_or_default()),
        ("%p", prefix),
        ("%j", prefix.rsplit('-').next().unwrap_or(prefix)),
        ("%N", name.rsplit_once('.').map_or(name, |(stem, _)| stem)),
        ("%n", name),
    ];
    specifiers.into_iter().fold(word.into(), |word: String, (specifier, value)| word.replace(specifier, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn install_keys_are_read_as_systemd_reads_them() {
        let text = "[Unit]\r\nWantedBy=no.target\r\n[Install]\r\nWantedBy=gone.target\r\nWantedBy=\r\n# WantedBy=x\r\n\
                    WantedBy = a.target \\\r\n b@%i.target ../up\r\n";
        assert_eq!(values(&[text.into()], "WantedBy", "e@x.service"), ["a.target", "b@x.target"]);
    }
}

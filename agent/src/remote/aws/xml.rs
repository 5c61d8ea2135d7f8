//! Picks text out of XML replies.

/// The text of every element whose path ends in `path`, such as `instancesSet/item/privateDnsName`.
pub fn texts(xml: &[u8], path: &str) -> Vec<String> {
    let [found] = texts_of_each(xml, [path]);
    found
}

/// The same for several paths, with one reading of the reply.
pub fn texts_of_each<const N: usize>(xml: &[u8], paths: [&str; N]) -> [Vec<String>; N] {
    let xml = String::from_utf8_lossy(xml);
    let document = roxmltree::Document::parse(xml.trim_start());
    paths.map(|path| {
        let Ok(document) = &document else { return Vec::new() };
        let is_match = |node: &roxmltree::Node<'_, '_>| {
            let mut ancestors = node.ancestors();
            path.rsplit('/').all(|name| ancestors.next().is_some_and(|ancestor| ancestor.tag_name().name() == name))
        };
        document.descendants().filter(is_match).map(|node| node.text().unwrap_or_default().to_owned()).collect()
    })
}

/// The first of `texts`.
pub fn text(xml: &[u8], path: &str) -> Option<String> {
    texts(xml, path).into_iter().next()
}

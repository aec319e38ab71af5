//! A console page, as a person reads it.

use regex::Regex;

use super::{Browser, Reply};

/// The `main` element of a page that has loaded.
pub struct Screen {
    url: url::Url,
    html: String,
}

impl Browser<'_> {
    /// Loads a page, and follows a redirect to it.
    pub async fn open(&self, path: &str) -> Screen {
        let reply = self.get(path).await;
        if reply.status == 303 {
            return Box::pin(self.open(reply.location())).await;
        }
        assert_eq!(reply.status, 200, "{path}: {}", words(&reply.text));
        Screen::of(path, &reply)
    }

    /// Loads the page behind the first link whose text has these words.
    pub async fn follow(&self, screen: &Screen, label: &str) -> Screen {
        self.open(&screen.link(label)).await
    }
}

impl Screen {
    /// Reads the page that a reply to a request for this path holds.
    pub fn of(path: &str, reply: &Reply) -> Self {
        let (_, main) = reply.text.split_once("<main").unwrap();
        Self {
            url: format!("http://console{path}").parse().unwrap(),
            html: format!("<main{main}"),
        }
    }

    /// Returns the path that was loaded.
    pub fn path(&self) -> &str {
        self.url.path()
    }

    /// Returns the page's words, with one space between them.
    pub fn text(&self) -> String {
        words(&self.html)
    }

    /// Asserts that the page has these words.
    #[track_caller]
    pub fn assert_shows(&self, expected: &str) {
        super::assert_mentions(self.text(), expected);
    }

    /// Asserts that the page does not have these words.
    #[track_caller]
    pub fn assert_lacks(&self, unexpected: &str) {
        let text = self.text();
        assert!(
            !text.contains(unexpected),
            "found {unexpected:?} in: {text}"
        );
    }

    /// Returns the words of each table row that is not a heading.
    pub fn rows(&self) -> Vec<String> {
        let row = Regex::new(r"(?s)<tr[^>]*>\s*<td.*?</tr>").unwrap();
        let rows = row.find_iter(&self.html);
        rows.map(|row| words(row.as_str())).collect()
    }

    /// Asserts that there is one row for each of these texts, and that it has that text.
    #[track_caller]
    pub fn assert_rows(&self, expected: &[&str]) {
        let rows = self.rows();
        let mut pairs = rows.iter().zip(expected);
        assert!(
            rows.len() == expected.len() && pairs.all(|(row, text)| row.contains(text)),
            "expected {expected:#?}, and {} has {rows:#?}",
            self.url
        );
    }

    /// Returns the path and the query of the first link whose text has these words.
    #[track_caller]
    pub fn link(&self, label: &str) -> String {
        let link = Regex::new(r#"(?s)<a [^>]*href="([^"]*)"[^>]*>(.*?)</a>"#).unwrap();
        let mut links = link.captures_iter(&self.html);
        let Some(found) = links.find(|link| words(&link[2]).contains(label)) else {
            panic!("no link has {label:?} in: {}", self.text());
        };
        let target = self.url.join(&unescape(&found[1])).unwrap();
        target[url::Position::BeforePath..url::Position::AfterQuery].to_owned()
    }

    /// Returns the value of a form's input.
    #[track_caller]
    pub fn field(&self, name: &str) -> String {
        let input = Regex::new(&format!(r#"name="{name}"[^>]* value="([^"]*)""#)).unwrap();
        unescape(&input.captures(&self.html).expect("there is no such input")[1])
    }
}

/// Returns the path with a query of these fields.
pub fn with_query(path: &str, fields: &[(&str, &str)]) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    format!("{path}?{}", query.extend_pairs(fields).finish())
}

fn words(html: &str) -> String {
    let text = Regex::new("<[^>]*>").unwrap().replace_all(html, " ");
    Vec::from_iter(unescape(&text).split_whitespace()).join(" ")
}

fn unescape(html: &str) -> String {
    let entity = Regex::new(r"&#(\d+);").unwrap();
    let character =
        |found: &regex::Captures| char::from(found[1].parse::<u8>().unwrap()).to_string();
    entity.replace_all(html, character).replace("&amp;", "&")
}

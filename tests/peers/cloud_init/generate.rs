//! Seeded user data: scripts that note their own number when they run, in many wrappings.

use nodeboot_testkit::{base64, gzip};

use crate::dice::Dice;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Script,
    Runcmd,
    Boothook,
    Stub,
}

#[derive(Debug)]
pub struct Script {
    pub kind: Kind,
    /// As messages name it.
    pub origin: String,
    /// Its type puts it before the ordinary scripts.
    pub is_early: bool,
}

pub struct Generator<'a> {
    pub dice: Dice,
    /// A program named nodeboot that runs a stub's last line, less its `#`.
    pub interpreter: &'a str,
    /// In the order written. Each notes its index.
    pub scripts: Vec<Script>,
}

impl Generator<'_> {
    pub fn user_data(&mut self, origin: &str) -> Vec<u8> {
        let bytes = if self.dice.chance(15) { self.script(origin).1 } else { self.multipart(origin, 0) };
        match self.dice.below(30) {
            0..=4 => gzip(bytes),
            5 => gzip(gzip(bytes)),
            6 => base64(bytes).into(),
            7 => base64(gzip(bytes)).into(),
            8 => [self.dice.pick(&["\n", "\u{feff}"]).as_bytes(), &bytes].concat(),
            _ => bytes,
        }
    }

    fn multipart(&mut self, origin: &str, depth: usize) -> Vec<u8> {
        let boundary = format!("=b{depth}");
        let end = self.dice.pick(&["\n", "\n", "\r\n"]);
        let version =
            if self.dice.chance(4) { "X-Tool: a" } else { self.dice.pick(&["MIME-Version: 1.0", "Mime-version: 1"]) };
        let mut all =
            format!("Content-Type: multipart/mixed; boundary=\"{boundary}\"{end}{version}{end}{end}").into_bytes();
        for number in 1..=1 + self.dice.below(4) {
            let part = self.part(&format!("{origin}, part {number}"), depth, end);
            all.extend([format!("--{boundary}{end}").as_bytes(), &part, end.as_bytes()].concat());
        }
        let ends_with_ours = self.scripts.last().is_some_and(|script| script.kind == Kind::Stub);
        let closing = match self.dice.below(12) {
            0 => format!("--{boundary}{end}"),
            1 if !ends_with_ours && depth == 0 && !all.windows(5).any(|text| text == b"--=b1") => String::new(),
            _ => format!("--{boundary}--{end}"),
        };
        [all, closing.into()].concat()
    }

    fn part(&mut self, origin: &str, depth: usize, end: &str) -> Vec<u8> {
        if depth < 2 && self.dice.chance(10) {
            let inner = self.multipart(origin, depth + 1);
            let outer =
                if self.dice.chance(30) { format!("Content-Type: text/plain{end}{end}") } else { String::new() };
            return [outer.into(), inner].concat();
        }
        let (mut content_type, mut body) = self.script(origin);
        if self.dice.chance(25) {
            content_type = self.dice.pick(&[
                "text/plain",
                "text/plain",
                "TEXT/X-Shellscript; charset=\"us-ascii\"",
                "text/x-shellscript-per-boot",
                "text/x-shellscript-per-instance",
                "text/cloud-config",
                "text/x-sh",
                "application/node.eks.aws",
                "application/octet-stream",
            ]);
        }
        let mut transfer = self.dice.pick(&["", "", "7bit", "8bit", "base64", "quoted-printable"]);
        match self.dice.below(60) {
            0..=4 => {
                content_type = "application/x-gzip";
                body = gzip(body);
                transfer = "base64";
            }
            5 => {
                body = gzip(body);
                transfer = "base64";
            }
            6 => body = base64(body).into(),
            7 => content_type = "application/gzip",
            _ => {}
        }
        self.scripts.last_mut().unwrap().is_early = content_type.contains("-per-");
        let mut headers = vec![format!("Content-Type: {content_type}")];
        if self.dice.chance(10) {
            headers.push("Content-Type: charset=\"us-ascii\"".into());
        }
        if self.dice.chance(30) {
            let name = self.dice.pick(&["setup.sh", "setup.sh", "10 a.sh", "Z", "dir/b", "runcmd", "userdata.txt"]);
            headers.push(format!("Content-Disposition: attachment; filename=\"{name}\""));
        }
        if self.dice.chance(10) {
            headers.push("Merge-Type: list(append)+dict(no_replace,recurse_list)".into());
        }
        if !transfer.is_empty() {
            headers.push(format!("Content-Transfer-Encoding: {transfer}"));
        }
        let body = match transfer {
            "base64" => base64(body).into(),
            "quoted-printable" => body.iter().flat_map(|byte| format!("={byte:02X}").into_bytes()).collect(),
            _ => body,
        };
        [format!("{}{end}{end}", headers.join(end)).into(), body].concat()
    }

    /// Makes a script, and gives the content type that fits it and its bytes.
    fn script(&mut self, origin: &str) -> (&'static str, Vec<u8>) {
        let note = format!("echo {} >>$NOTES", self.scripts.len());
        let remark = if self.dice.chance(12) { self.dice.pick(&["# café\n", "# it’s\n"]) } else { "" };
        let has_stub = self.scripts.iter().any(|script| script.kind == Kind::Stub);
        let (kind, content_type, text) = match self.dice.below(12) {
            0..=2 if !has_stub => {
                let header = "apiVersion: nodeboot/v1\nkind: Node";
                (Kind::Stub, "text/x-shellscript", format!("#!{}\n{header}\n{remark}#{note}\n", self.interpreter))
            }
            3 | 4 => {
                let marker = self.dice.pick(&["#cloud-config", "#Cloud-Config", "## template: jinja\n#cloud-config"]);
                let content_type = if marker.contains("jinja") { "text/jinja2" } else { "text/cloud-config" };
                (Kind::Runcmd, content_type, format!("{marker}\n{remark}runcmd:\n- {note}\n"))
            }
            5 => {
                let shebang = self.dice.pick(&["#!/bin/sh\n", "#!/bin/sh\n", ""]);
                (Kind::Boothook, "text/cloud-boothook", format!("#cloud-boothook\n{shebang}{remark}{note}\n"))
            }
            6 => (Kind::Script, "text/jinja2", format!("## template: jinja\n#!/bin/sh\n{remark}{note}\n")),
            _ => (Kind::Script, "text/x-shellscript", format!("#!/bin/sh\n{remark}{note}\n")),
        };
        self.scripts.push(Script { kind, origin: origin.into(), is_early: false });
        let saved = match self.dice.below(40) {
            0..=3 => text.replace('\n', "\r\n"),
            4 => format!("\u{feff}{text}"),
            5 => format!("\n{text}"),
            6 => text.lines().map(|line| format!("  {line}\n")).collect(),
            _ => text,
        };
        (content_type, saved.into())
    }
}

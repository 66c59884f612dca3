//! Makes systemd's private socket readable for zbus.
//!
//! There systemd gives `org.freedesktop.systemd1` as the sender of its messages. zbus takes every sender for a unique
//! name, which starts with a colon, and panics on any other. So the sender's first letter is read as a colon.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use async_io::Async;
use zbus::connection::socket::{BoxedSplit, ReadHalf, Split};

/// What precedes that name in a header: the code of the sender field, the signature `s`, and the name's length.
const SENDER_FIELD: [u8; 8] = {
    let [a, b, c, d] = 24_u32.to_ne_bytes();
    [7, 1, b's', 0, a, b, c, d]
};

pub fn readable(stream: Async<UnixStream>) -> BoxedSplit {
    let stream = Arc::new(stream);
    Split::new(Box::new(Reader { stream: stream.clone(), renamer: Renamer::default() }), Box::new(stream))
}

/// Remembers the last bytes, because a read may end anywhere in a header.
#[derive(Debug, Default)]
struct Renamer {
    recent: [u8; SENDER_FIELD.len()],
}

impl Renamer {
    fn rename(&mut self, bytes: &mut [u8]) {
        for byte in bytes {
            if self.recent == SENDER_FIELD {
                *byte = b':';
            }
            self.recent.rotate_left(1);
            self.recent[SENDER_FIELD.len() - 1] = *byte;
        }
    }
}

/// The socket's read half, which renames the sender as the bytes come in.
#[derive(Debug)]
struct Reader {
    stream: Arc<Async<UnixStream>>,
    renamer: Renamer,
}

#[async_trait::async_trait]
impl ReadHalf for Reader {
    async fn recvmsg(&mut self, buffer: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
        let (length, descriptors) = self.stream.recvmsg(buffer).await?;
        self.renamer.rename(&mut buffer[..length]);
        Ok((length, descriptors))
    }

    fn can_pass_unix_fd(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use zbus::names::UniqueName;

    use super::*;

    #[test]
    fn the_sender_becomes_a_unique_name_wherever_a_read_ends() {
        let name = b"org.freedesktop.systemd1";
        let header = [&[0; 16], &SENDER_FIELD[..], name, b"\0 and in a body: ", name].concat();
        for end in 0..header.len() {
            let mut bytes = header.clone();
            let mut renamer = Renamer::default();
            let (first, second) = bytes.split_at_mut(end);
            renamer.rename(first);
            renamer.rename(second);
            assert!(UniqueName::try_from(str::from_utf8(&bytes[24..48]).unwrap()).is_ok(), "split at {end}");
            assert_eq!(bytes[25..], header[25..]);
        }
    }
}

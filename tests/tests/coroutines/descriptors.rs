use std::io::{self, ErrorKind, Read, SeekFrom, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use corering::fs::{self, File};
use corering::future::join;
use corering::runtime::Readiness;
use corering::signal::{SIGUSR1, SIGUSR2, Signals};
use corering::time::timeout;
use corering_tests::{numbered, run};
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Signal, getpid, kill_process};

use crate::waiting;

async fn stays_pending(future: impl Future) -> bool {
    timeout(Duration::from_millis(5), future).await.is_err()
}

#[test]
fn readiness_follows_a_pipe_as_a_level() {
    run(async {
        let (mut reader, mut writer) = io::pipe().unwrap();
        let readiness = Readiness::new(&reader).unwrap();
        for _ in 0..3 {
            assert!(stays_pending(readiness.readable()).await);
            writer.write_all(b"x").unwrap();
            let (first, second) = join!(readiness.readable(), readiness.readable());
            first.and(second).and(readiness.readable().await).unwrap();
            reader.read_exact(&mut [0]).unwrap();
        }
        drop(writer);
        readiness.readable().await.unwrap();
        assert_eq!(reader.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn readiness_waits_for_room_in_a_foreign_socket_and_takes_a_plain_file() {
    run(async {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        near.set_nonblocking(true).unwrap();
        let readiness = Readiness::new(&near).unwrap();
        let sent: usize = std::iter::from_fn(|| near.write(&[0; 4096]).ok()).sum();
        assert!(stays_pending(readiness.writable()).await);
        far.read_exact(&mut vec![0; sent]).unwrap();
        readiness.writable().await.unwrap();
        Readiness::new(tempfile::tempfile().unwrap()).unwrap().readable().await.unwrap();
    });
}

#[test]
fn both_ends_of_a_pipe_can_be_on_one_worker() {
    run(async {
        for nonblocking in [false, true] {
            let (reader, writer) = io::pipe().unwrap();
            rustix::io::ioctl_fionbio(&reader, nonblocking).unwrap();
            rustix::io::ioctl_fionbio(&writer, nonblocking).unwrap();
            let (mut reader, mut writer) =
                (File::from_std(reader).unwrap(), File::from_std(writer).unwrap());
            assert_eq!(
                reader.seek(SeekFrom::Start(0)).await.unwrap_err().kind(),
                ErrorKind::NotSeekable
            );
            let (bytes, mut all) = (numbered(1_000_000), Vec::new());
            let write = async { writer.write_all(&bytes).await.map(|()| drop(writer)) };
            let (written, read) = join!(write, reader.read_to_end(&mut all));
            written.and(read).unwrap();
            assert!(all == bytes);
        }
    });
}

#[test]
fn file_dropped_while_a_pipe_is_quiet_takes_nothing_from_it() {
    let (mut reader, mut writer) = io::pipe().unwrap();
    run(async {
        let mut file = File::from_std(reader.try_clone().unwrap()).unwrap();
        assert!(stays_pending(file.read(&mut [0; 8])).await);
        drop(file);
        writer.write_all(b"mine").unwrap();
        assert!(stays_pending(std::future::pending::<()>()).await);
    });
    drop(writer);
    assert_eq!(io::read_to_string(&mut reader).unwrap(), "mine");
}

#[test]
fn fifo_open_waits_for_its_other_end_without_blocking_the_worker() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fifo");
    mkfifoat(CWD, &path, Mode::RWXU).unwrap();
    run(async {
        let mut read = Box::pin(fs::read_to_string(&path));
        assert!(stays_pending(&mut read).await);
        fs::write(&path, "through").await.unwrap();
        assert_eq!(read.await.unwrap(), "through");
        // Nobody will open the other end, and the runtime must end all the same.
        assert!(stays_pending(File::open(&path)).await);
    });
}

#[test]
fn every_listener_gets_its_signals_and_a_dropped_wait_loses_none() {
    run(async {
        let mut both = Signals::new([SIGUSR1, SIGUSR2]).unwrap();
        let mut second = Signals::new([SIGUSR2]).unwrap();
        for _ in 0..20 {
            let given_up = waiting(both.recv());
            kill_process(getpid(), Signal::USR1).unwrap();
            drop(given_up);
            assert_eq!(both.recv().await.unwrap(), SIGUSR1);
            kill_process(getpid(), Signal::USR2).unwrap();
            assert_eq!(
                (both.recv().await.unwrap(), second.recv().await.unwrap()),
                (SIGUSR2, SIGUSR2)
            );
        }
        assert!(stays_pending(both.recv()).await);
        for refused in [Signal::KILL.as_raw(), 1000] {
            assert!(Signals::new([refused]).is_err());
        }
    });
}

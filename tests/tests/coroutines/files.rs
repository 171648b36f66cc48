use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};

use corering::fs::{self, File};
use corering::future::{FutureExt, try_join_all};
use corering_tests::{numbered, run};
use tempfile::{NamedTempFile, tempdir};

use crate::for_polls;

/// Starts `future` and drops it. Another thread may be quick enough to finish it.
fn poll_once<F: Future>(future: F) -> Option<F::Output> {
    future.now_or_never()
}

async fn open_both_ways(file: &NamedTempFile) -> File {
    File::options().read(true).write(true).open(file).await.unwrap()
}

#[test]
fn whole_files_of_any_size_come_back() {
    let file = NamedTempFile::new().unwrap();
    run(async {
        for len in [5_000_001, 0, 1, 16_384, 524_289] {
            fs::write(&file, numbered(len)).await.unwrap();
            assert!(std::fs::read(&file).unwrap() == numbered(len));
            assert!(fs::read(&file).await.unwrap() == numbered(len));
        }
    });
}

#[test]
fn file_that_is_not_in_the_page_cache_is_read_whole() {
    let (file, bytes) = (NamedTempFile::new().unwrap(), numbered(2_000_000));
    run(async {
        let mut opened = open_both_ways(&file).await;
        opened.write_all(&bytes).await.unwrap();
        opened.sync_data().await.unwrap();
        opened.sync_all().await.unwrap();
        rustix::fs::fadvise(&opened, 70_000, None, rustix::fs::Advice::DontNeed).unwrap();
        assert!(fs::read(&file).await.unwrap() == bytes);
    });
}

#[test]
fn positional_calls_run_together_and_leave_the_position_alone() {
    let (file, bytes) = (NamedTempFile::new().unwrap(), numbered(100_000));
    run(async {
        let mut opened = open_both_ways(&file).await;
        let parts = || (0..100u32).rev().map(|part| part as usize * 1000);
        try_join_all(parts().map(|at| opened.write_all_at(&bytes[at..][..1000], at as u64)))
            .await
            .unwrap();
        let read = async |at| {
            let mut part = [0; 1000];
            opened.read_exact_at(&mut part, at as u64).await.map(|()| part == bytes[at..][..1000])
        };
        assert_eq!(try_join_all(parts().map(read)).await.unwrap(), [true; 100]);
        assert_eq!(read(99_001).await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        let error = opened.read_at(&mut [0], u64::MAX).await.unwrap_err();
        assert!(error.raw_os_error().is_some());
        assert_eq!(opened.seek(SeekFrom::Current(0)).await.unwrap(), 0);
    });
}

#[test]
fn random_calls_among_dropped_reads_act_like_std() {
    let (ours, mut model) = (NamedTempFile::new().unwrap(), tempfile::tempfile().unwrap());
    run(async {
        let (mut file, mut random) = (open_both_ways(&ours).await, fastrand::Rng::with_seed(9));
        for _ in 0..3000 {
            let (polls, offset) = (random.usize(1..4), random.u64(..3000));
            let mut bytes = vec![0; random.usize(1..300)];
            random.fill(&mut bytes);
            let mut expected = bytes.clone();
            match random.u8(..8) {
                0..=2 => {
                    if let Some(count) = for_polls(polls, file.read(&mut bytes)).await {
                        let count = count.unwrap();
                        model.read_exact(&mut expected[..count]).unwrap();
                        assert_eq!(bytes, expected);
                        assert!(count > 0 || model.read(&mut [0]).unwrap() == 0);
                    }
                }
                3 => {
                    if let Some(Ok(())) = for_polls(polls, file.read_exact(&mut bytes)).await {
                        model.read_exact(&mut expected).unwrap();
                        assert_eq!(bytes, expected);
                    }
                }
                4 => file.write_all(&bytes).await.and(model.write_all(&bytes)).unwrap(),
                5 => {
                    file.write_all_at(&bytes, offset).await.unwrap();
                    model.write_all_at(&bytes, offset).unwrap();
                }
                _ => {
                    let distance = 20 - offset as i64;
                    let ways =
                        [SeekFrom::Start(offset), SeekFrom::Current(0), SeekFrom::End(distance)];
                    let to = ways[random.usize(..3)];
                    assert_eq!(file.seek(to).await.ok(), model.seek(to).ok());
                }
            }
        }
    });
    let mut expected = Vec::new();
    model.rewind().and(model.read_to_end(&mut expected)).unwrap();
    assert!(std::fs::read(&ours).unwrap() == expected);
}

#[test]
fn dropped_write_ends_before_any_later_call() {
    let file = NamedTempFile::new().unwrap();
    run(async {
        let (mut opened, mut expected) = (open_both_ways(&file).await, Vec::new());
        for round in 0..30 {
            let (large, end) = (vec![round; 200_000], expected.len() as u64);
            poll_once(opened.write_all(&large));
            match round % 3 {
                0 => assert_eq!(opened.metadata().await.unwrap().len(), end + 200_000),
                1 => assert_eq!(opened.read_at(&mut [0; 2], end + 199_999).await.unwrap(), 1),
                _ => {}
            }
            opened.write_all(b"tail").await.unwrap();
            poll_once(opened.write_all_at(&large, end));
            opened.write_all_at(b"head", end).await.unwrap();
            expected.extend([b"head", &large[4..], b"tail"].concat());
        }
        opened.close().await.unwrap();
        assert!(std::fs::read(&file).unwrap() == expected);
    });
}

#[test]
fn write_under_way_outlives_its_file_and_its_runtime() {
    let file = NamedTempFile::new().unwrap();
    run(async { poll_once(open_both_ways(&file).await.write_all(&numbered(300_000))) });
    assert!(std::fs::read(&file).unwrap() == numbered(300_000));
}

#[test]
fn failed_write_is_reported_also_if_it_was_dropped() {
    run(async {
        let mut full = File::options().write(true).open("/dev/full").await.unwrap();
        assert_eq!(full.write_all(b"x").await.unwrap_err().kind(), ErrorKind::StorageFull);
        let early = poll_once(full.write_all(b"x")).unwrap_or(Ok(()));
        assert_eq!(early.and(full.close().await).unwrap_err().kind(), ErrorKind::StorageFull);
    });
}

#[test]
fn dropped_read_to_end_keeps_its_bytes() {
    let (file, bytes) = (NamedTempFile::new().unwrap(), numbered(1_000_000));
    std::fs::write(&file, &bytes).unwrap();
    run(async {
        let (mut opened, mut all) = (File::open(&file).await.unwrap(), Vec::new());
        assert_eq!(opened.read(&mut [0; 4]).await.unwrap(), 4);
        while for_polls(1, opened.read_to_end(&mut all)).await.is_none() {}
        assert!(all == bytes[4..]);
    });
}

#[test]
fn options_and_metadata_agree_with_std() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("log");
    run(async {
        let mut options = File::options();
        options.append(true).create_new(true).mode(0o600);
        options.open(&path).await.unwrap().write_all(b"one ").await.unwrap();
        assert_eq!(options.open(&path).await.unwrap_err().kind(), ErrorKind::AlreadyExists);
        options.create_new(false).open(&path).await.unwrap().write_all(b"two").await.unwrap();
        assert_eq!(fs::read_to_string(&path).await.unwrap(), "one two");

        let (ours, theirs) = (fs::metadata(&path).await.unwrap(), path.metadata().unwrap());
        assert!(ours.is_file() && fs::metadata(&folder).await.unwrap().is_dir());
        assert_eq!((ours.len(), ours.ino()), (7, theirs.ino()));
        assert_eq!(ours.permissions().mode() & 0o777, 0o600);
        assert_eq!(ours.modified().unwrap(), theirs.modified().unwrap());
        assert_eq!(ours.created().ok(), theirs.created().ok());
    });
}

#[test]
fn errors_keep_their_kind_and_name_the_file() {
    let folder = tempdir().unwrap();
    let (missing, binary) = (folder.path().join("missing"), folder.path().join("binary"));
    std::fs::write(&binary, b"\xff").unwrap();
    run(async {
        let truncating = File::options().read(true).truncate(true).open(&binary).await;
        for (error, kind, text) in [
            (fs::read(&missing).await.unwrap_err(), ErrorKind::NotFound, "missing"),
            (fs::metadata(&missing).await.unwrap_err(), ErrorKind::NotFound, "missing"),
            (fs::read(&folder).await.unwrap_err(), ErrorKind::IsADirectory, ".tmp"),
            (fs::read("a\0b").await.unwrap_err(), ErrorKind::InvalidInput, "a\\0b"),
            (fs::read_to_string(&binary).await.unwrap_err(), ErrorKind::InvalidData, "binary"),
            (truncating.unwrap_err(), ErrorKind::InvalidInput, "needs write"),
        ] {
            assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
        }
    });
}

#[test]
fn proc_files_that_claim_to_be_empty_are_read() {
    run(async {
        let limits = fs::read_to_string("/proc/self/limits").await.unwrap();
        assert_eq!(limits, std::fs::read_to_string("/proc/self/limits").unwrap());
        let mut lines = File::open("/proc/self/limits").await.unwrap().lines();
        for line in limits.lines() {
            assert_eq!(lines.next_line().await.unwrap(), Some(line));
        }
    });
}

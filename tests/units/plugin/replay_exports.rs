//! `replay` reads what dashboards, Prometheus and spreadsheets export as it reads a clean file.

use jiff::Timestamp;
use serde_json::json;

use super::api::Api;

/// 2026-10-02T22:00:00Z, so that a midnight is in the file.
const START: i64 = 1_790_978_400;
const ROWS: i64 = 48;

/// Each row's time, CPU and memory, as they were read.
fn read(files: &[(&str, &str)], flags: &str) -> Result<Vec<String>, String> {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Api::command(env!("CARGO_BIN_EXE_kubectl-resize"));
    command
        .current_dir(&directory)
        .args(["replay", "--requests=cpu=1,memory=2Gi", "-ocsv"])
        .args(flags.split_whitespace());
    for (name, text) in files {
        std::fs::write(directory.path().join(name), text).unwrap();
        command.arg(name);
    }
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let row = |line: &str| line.split(',').take(3).collect::<Vec<_>>().join(",");
    if output.status.success() { Ok(out.lines().skip(1).map(row).collect()) } else { Err(err) }
}

fn one(file: &str, flags: &str) -> Result<Vec<String>, String> {
    read(&[("use.csv", file)], flags)
}

/// Every row has 250m and 1,024 MB.
fn clean() -> Vec<String> {
    times().map(|at| format!("{at},0.250,1024000000")).collect()
}

fn times() -> impl DoubleEndedIterator<Item = i64> {
    (0..ROWS).map(|row| START + row * 300)
}

fn file(header: &str, row: impl Fn(i64) -> String) -> String {
    [header.into()].into_iter().chain(times().map(row)).collect::<Vec<_>>().join("\r\n")
}

fn spelt(at: i64, format: &str) -> String {
    Timestamp::from_second(at).unwrap().strftime(format).to_string()
}

#[test]
fn the_usual_spellings_of_a_date_are_read() {
    for format in [
        "%Y-%m-%d %H:%M",
        "%Y/%m/%d %H:%M:%S",
        "%d.%m.%Y %H:%M",
        "%d.%m.%Y %H.%M",
        "%d/%m/%Y %H:%M",
        "%-m/%-d/%y %-H:%M",
        "%-m/%-d/%Y, %-I:%M:%S\u{202f}%p",
        "%d-%b-%y %H:%M",
        "%b %-d, %Y @ %H:%M:%S.000",
        "%B %-d, %Y at %-I:%M %p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)",
        "%Y-%m-%d %H:%M:%S +0000 UTC",
    ] {
        let file = file("Time,cpu,memory", |at| format!("\"{}\",0.25,1024 MB", spelt(at, format)));
        assert_eq!(one(&file, ""), Ok(clean()), "{format}");
    }
}

#[test]
fn titles_legends_units_and_locales_give_the_clean_file() {
    let serial = |at: i64| format!("{:.6}", 25_569.0 + f64::from(i32::try_from(at).unwrap()) / 86_400.0);
    let newest_first =
        times().rev().fold(String::from("time,cpu,mem"), |text, at| text + &format!("\n{at},250m,1.024 GB"));
    for export in [
        file("Use of web, by time;;\r\n\r\nTime;CPU Usage;CPU Requests;Memory (RSS);Memory Usage (WSS)", |at| {
            format!("{at};0,25;1;1 MB;1.024 MB")
        }),
        file("Time (UTC),CPU (millicores),memory_mb", |at| format!("{},250,1024", serial(at))),
        file("Date,Time,cpu,memory", |at| format!("{},0.25,\"1,024,000,000\"", spelt(at, "%d.%m.%Y,%H:%M"))),
        file("time\tcpu\tmemory", |at| format!("{at}\t2,50E-01\t1\u{a0}024\u{a0}000 kB")).replace("\r\n", "\r"),
        file("Date,today\nseconds,cpu,memory,datetime,ram", |at| format!("{at},250m,1024000000000m,x,y")),
        file("Time (ms);CPU (mCPU) avg;memory", |at| format!("{at}000;250,0;1.024G")),
        newest_first,
    ] {
        assert_eq!(one(&export, ""), Ok(clean()), "{export:.150}");
    }
}

#[test]
fn a_pair_of_files_is_read_in_either_order_with_its_busiest_pod() {
    let per_pod = |low: &str, high: &str| {
        file("#,Time,web-a,web-b,web-limits,Total", |at| {
            format!("7,{at},{},{high},9 GB,9 GB", if at % 600 == 0 { low } else { "" })
        })
    };
    let answer = |value: &str| {
        let halves = [0, 1]
            .map(|half| times().filter(|at| at / 300 % 2 == half).map(|at| json!([at, value])).collect::<Vec<_>>());
        let result = halves.map(|values| json!({"metric": {"container": "app"}, "values": values}));
        json!({"status": "success", "data": {"resultType": "matrix", "result": result}}).to_string()
    };
    for [cpu, memory] in [[per_pod("0.1", "0.25"), per_pod("5 MB", "1024 MB")], [answer("0.25"), answer("1.024e+09")]] {
        assert_eq!(read(&[("a", &cpu), ("b", &memory)], ""), Ok(clean()));
        assert_eq!(read(&[("a", &memory), ("b", &cpu)], ""), Ok(clean()));
        assert!(one(&cpu, "").unwrap_err().contains("give the files of CPU and of memory together"));
    }
    let either = read(&[("a", &answer("1024000000")), ("b", &answer("250000000"))], "--cpu-unit nanocores");
    assert!(either.unwrap_err().contains("either file may be that of CPU"));
    let mixed = answer("0.25").replacen("app", "proxy", 1);
    assert!(
        read(&[("a", &mixed), ("b", &answer("1e9"))], "").unwrap_err().contains("the containers \"app\", \"proxy\"")
    );
}

#[test]
fn what_is_absurd_or_ambiguous_is_refused_and_a_flag_settles_it() {
    let with = |cells: &str| file("time,cpu,memory", |at| format!("{at},{cells}"));
    for (export, flag) in [
        (with("250000000,1024M"), "--cpu-unit nanocores"),
        (with("250,1024M"), "--cpu-unit millicores"),
        (with("25%,1024M"), "--cpu-unit percent"),
        (with("0.25,1000000"), "--memory-unit KiB"),
        (with("250m,\"1,024 MB\""), "--decimal point"),
        (with("250,1.024").replace("cpu,memory", "cpu_millicores,Memory (MB)"), "--decimal comma"),
        (with("25,1024M").replace("cpu", "CPU% (avg)"), "--cpu-unit percent"),
    ] {
        let said = one(&export, "").unwrap_err();
        assert!(said.contains(flag), "{said}");
        assert_eq!(one(&export, flag), Ok(clean()), "{flag}");
    }
    let counter = file("time,cpu,memory", |at| format!("{at},{},1024M", (at - START) / 4));
    assert!(one(&counter, "").unwrap_err().contains("counter of CPU seconds; add --cpu-unit counter"));
    assert_eq!(one(&counter, "--cpu-unit counter").unwrap()[1..], clean()[1..]);
    assert!(
        one("time,cpu,memory\n202610201400,1,1Gi\n202610201405,1,1Gi", "").unwrap_err().contains("no count of seconds")
    );
    let one_day = "time,cpu,memory\n2/10/2026 22:00,0.25,1024M\n2/10/2026 22:05,0.25,1024M";
    assert!(one(one_day, "").unwrap_err().contains("add --dates dmy or --dates mdy"));
    assert_eq!(one(one_day, "--dates dmy").unwrap(), clean()[..2]);
}

#[test]
fn a_clock_change_is_named_on_its_line_and_a_zone_settles_it() {
    let rows = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"].map(|clock| format!("2026-10-25 {clock},1,1Gi"));
    let export = format!("\u{feff}A title\r\ntime,cpu,memory\r\n\r\n{}", rows.join("\r\n"));
    let said = one(&export, "").unwrap_err();
    assert!(said.contains("line 7: ") && said.contains("the clocks may have gone back"), "{said}");
    let read = one(&export, "--time-zone Europe/Berlin").unwrap();
    assert_eq!(read, (0..6).map(|row| format!("{},1.000,1073741824", 1_792_884_600 + row * 1800)).collect::<Vec<_>>());
}

#[test]
fn no_memory_is_a_gap() {
    assert_eq!(one("time,cpu,memory\n0,1,1Gi\n60,0,0 B", "").unwrap()[1], "60,,");
}

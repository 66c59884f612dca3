//! Makes a JVM's counters file from a text, so that its samples can be read and mutated as the others are.

const HEADER: usize = 32;
const ENTRY_HEADER: usize = 20;

fn put(file: &mut [u8], at: usize, number: usize) {
    if let Some(place) = file.get_mut(at..).and_then(|rest| rest.first_chunk_mut()) {
        *place = u32::try_from(number).unwrap_or(u32::MAX).to_ne_bytes();
    }
}

/// Each line `name=value` is a counter. A line `!OFFSET NUMBER` then overwrites four bytes of the file.
pub fn build(text: &str) -> Vec<u8> {
    let mut file = vec![0xca, 0xfe, 0xc0, 0xc0, 1, 2, 0, 1];
    file.resize(HEADER, 0);
    put(&mut file, 24, HEADER);
    for (index, (name, value)) in text.lines().filter_map(|line| line.split_once('=')).enumerate() {
        let number = value.parse::<i64>().ok();
        let data =
            number.map_or_else(|| format!("{}\0", value.trim_matches('"')).into_bytes(), |it| it.to_ne_bytes().into());
        let data_offset = (ENTRY_HEADER + name.len() + 1).next_multiple_of(8);
        let mut entry = vec![0; (data_offset + data.len()).next_multiple_of(8)];
        entry[ENTRY_HEADER..][..name.len()].copy_from_slice(name.as_bytes());
        entry[data_offset..][..data.len()].copy_from_slice(&data);
        let elements = if number.is_some() { 0 } else { data.len() };
        for (at, field) in [(0, entry.len()), (4, ENTRY_HEADER), (8, elements), (16, data_offset)] {
            put(&mut entry, at, field);
        }
        file.extend(entry);
        put(&mut file, 28, index + 1);
    }
    for (at, number) in text.lines().filter_map(|line| line.strip_prefix('!')?.split_once(' ')) {
        if let Some((at, number)) = at.parse().ok().zip(number.parse().ok()) {
            put(&mut file, at, number);
        }
    }
    file
}

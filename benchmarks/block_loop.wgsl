// The block loop of docs/format.md in core WGSL: no subgroups, one workgroup for each block.
// block_loop.py puts a band's constants, `weighted_sum` and `neighbour_scale` in front of this.

struct Block {
  word: u32, words: u32, states: u32, seed: i32,
  first_cell: u32, depth: i32, height: i32, width: i32,
}

@group(0) @binding(0) var<storage, read> blocks: array<Block>;
@group(0) @binding(1) var<storage, read> payload: array<u32>;
@group(0) @binding(2) var<storage, read> entries: array<i32>;
@group(0) @binding(3) var<storage, read> holes: array<u32>;
@group(0) @binding(4) var<storage, read_write> cells: array<i32>;
@group(0) @binding(5) var<storage, read_write> failures: atomic<u32>;

// A cell of history is its value and its magnitude: one word in a narrow band, else two.
var<workgroup> history: array<u32, (RING * 32 + EDGE) * CELL_WORDS>;
var<workgroup> states: array<u32, 32>;
var<workgroup> votes: array<atomic<u32>, 2>;

var<private> block: Block;
var<private> lane: i32;
var<private> x: i32;
var<private> y: i32;
var<private> z: i32;
var<private> width: i32;
var<private> now: i32;     // this step's row of the ring
var<private> behind: i32;  // the row one period ago
var<private> state: u32;
var<private> next_word: u32;
var<private> last_votes: vec2<u32>;
var<private> poll: u32;

fn word(place: u32) -> u32 {
  return (payload[place >> 1u] >> ((place & 1u) * 16u)) & 0xffffu;
}

// Every lane's flag. Two slots take turns, and toggling spares clearing them.
fn ballot(flag: bool) -> u32 {
  poll ^= 1u;
  if flag { atomicXor(&votes[poll], 1u << u32(lane)); }
  workgroupBarrier();
  let seen = atomicLoad(&votes[poll]);
  let flags = seen ^ last_votes.x;
  last_votes = vec2(last_votes.y, seen);
  return flags;
}

fn is_inside(dz: i32, dy: i32, dx: i32) -> bool {
  return (dz == 0 || z > 0) && (dy >= 0 || y + dy >= 0) && (dy <= 0 || y + dy < block.height)
      && (dx >= 0 || x + dx >= 0) && (dx <= 0 || x + dx < width);
}

fn place_of(dz: i32, dy: i32, dx: i32) -> i32 {
  // In a sheet, the rows above lane 0 are kept apart.
  if SHEET && lane + dy < 0 { return RING * 32 + (lane + dy + 3) * (EDGE / 3) + x + dx; }
  var row = select(now, behind, dz < 0) + 2 * dy + dx;
  if 2 * dy + dx < 0 && row < 0 { row += RING; }
  if 2 * dy + dx > 0 && row >= RING { row -= RING; }
  return row * 32 + lane + dy;
}

// The value and the magnitude of a neighbour, or `otherwise` and 0 outside the block.
fn neighbour(dz: i32, dy: i32, dx: i32, otherwise: i32) -> vec2<i32> {
  let inside = is_inside(dz, dy, dx);
  let place = select(0, place_of(dz, dy, dx), inside) * CELL_WORDS;
  let first = history[place];
  var cell = vec2(LOW + i32(first & 0xffffu), i32(first >> 16u));
  if CELL_WORDS == 2 { cell = vec2(i32(first), i32(history[place + CELL_WORDS - 1])); }
  return select(vec2(otherwise, 0), cell, inside);
}

fn remember(place: i32, value: i32, magnitude: i32) {
  history[place * CELL_WORDS + CELL_WORDS - 1] = u32(magnitude);
  history[place * CELL_WORDS] = select(u32(value), u32(value - LOW) | (u32(magnitude) << 16u), CELL_WORDS == 1);
}

// One of a step's three rounds: a token if `table` is not negative, else `count` bits.
fn read_round(reading: bool, table: i32, count: u32) -> i32 {
  var result = 0;
  let shared_states = block.states < 32u;
  for (var first = 0u; first < 32u; first += block.states) {
    let mine = reading && u32(lane) - first < block.states;
    if mine {
      if shared_states { state = states[u32(lane) - first]; }
      if table >= 0 {
        let slot = (state & 0x7fffu) + 32u;
        let octave = firstLeadingBit(slot) - 5u;
        result = entries[table + i32(32u * octave + (slot >> octave) - 32u)];
        let entry = (u32(result) >> 15u) & 511u;
        state -= (u32(result) & 0x7fffu) * (state >> 15u) + ((32u + (entry & 31u)) << (entry >> 5u)) - 32u;
      } else {
        result = i32(state & ((1u << count) - 1u));
        state >>= count;
      }
    }
    let starved = ballot(mine && state < 0x10000u);
    if mine && state < 0x10000u {
      state = (state << 16u) | word(next_word + countOneBits(starved & ((1u << u32(lane)) - 1u)));
    }
    next_word += countOneBits(starved);
    if shared_states {
      if mine { states[u32(lane) - first] = state; }
      workgroupBarrier();
    }
  }
  return result;
}

fn read_residual(coded: bool, context: i32, shift: u32) -> i32 {
  let entry = read_round(coded, context * 321, 0u);
  let token = entry >> 26u;
  if ballot((entry & (1 << 25u)) != 0) == 0u { return token; }
  let size = u32(abs(token));
  var lead = select(size - 1u, 2u + ((size - 1u) & 1u), size > 16u);
  var count = select(0u, select(0u, (size - 1u) / 2u - 5u, size > 16u) + shift, size > 0u);
  if size == 31u { lead = 0u; count = ESCAPE_BITS; }
  var bits = read_round(coded, -1, min(count, 16u));
  if CELL_WORDS == 2 { bits += read_round(coded, -1, max(count, 16u) - 16u) << 16u; }
  return sign(token) * (i32(lead << count) + bits + 1);
}

@compute @workgroup_size(32)
fn decode(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) index: u32) {
  block = blocks[group.x];
  lane = i32(index);
  let count = block.depth * block.height * block.width;
  width = select(block.width, max(256, (count + 31) / 32), LINE);
  let rows = (count + width - 1) / width;
  let lanes = select(min(rows, 32), block.height, VOLUME);
  let period = select(max(width + 3, 64), max(width + 2, 4), VOLUME);
  let steps = (rows - 1) / lanes * period + 2 * (lanes - 1) + width;

  let own = block.word + 2u * (index % block.states);
  state = word(own) | (word(own + 1u) << 16u);
  states[lane] = state;
  if lane < 2 { atomicStore(&votes[lane], 0u); }
  next_word = block.word + 2u * block.states;
  workgroupBarrier();

  var row = lane;
  var in_range = true;
  x = -2 * lane;
  behind = select(0, RING - period, VOLUME);
  for (var step = 0; step < steps; step++) {
    y = select(row, lane, VOLUME);
    let inside = lane < lanes && x >= 0 && x < width && row * width + x < count;
    let cell = block.first_cell + u32(z * PLANE + y * select(ROW, width, LINE) + x);
    var coded = inside;
    if HOLES && inside { coded = ((holes[cell >> 2u] >> (8u * (cell & 3u))) & 255u) == 0u; }

    var anchor = 0;
    if ANCHORED {
      if VOLUME { anchor = neighbour(-1, 0, 0, block.seed).x; } else { anchor = block.seed; }
      anchor = neighbour(0, 0, -1, neighbour(0, -1, 0, anchor).x).x;
    }
    let eighths = weighted_sum(anchor) >> TO_EIGHTHS;
    let lower = anchor + (eighths >> 3u);
    let rest = select(select(eighths & 7, 7, lower >= HIGH), 0, lower < LOW);
    let flip = rest >= 4;
    let fraction = select(rest, 7 - rest, flip);
    let scale = neighbour_scale();
    let octave = firstLeadingBit(u32(scale + 2)) - 1u;
    let level = i32(2u * min(octave, 9u)) + (((scale + 2) >> octave) & 1);

    let residual = read_residual(coded, 4 * level + select(0, fraction, level < 14), max(octave, 8u) - 8u);
    var value = clamp(lower, LOW, HIGH - 1) + i32(flip) + select(residual, -residual, flip);
    var magnitude = abs(8 * clamp(residual, -CAP, CAP) - fraction);
    if !coded { value = anchor; magnitude = scale >> 4u; }
    if inside {
      in_range = in_range && value >= LOW && value <= HIGH;
      cells[cell] = value;
      remember(now * 32 + lane, value, magnitude);
      if SHEET && lane >= 29 { remember(RING * 32 + (lane - 29) * (EDGE / 3) + x, value, magnitude); }
    }
    workgroupBarrier();

    x++;
    if x == period { x = 0; row += lanes; z += i32(VOLUME); }
    now = select(now + 1, 0, now + 1 == RING);
    behind = select(behind + 1, 0, behind + 1 == RING);
  }
  if block.states < 32u { state = states[index % block.states]; }
  if !in_range || state != 0x10000u || next_word != block.word + block.words { atomicAdd(&failures, 1u); }
}

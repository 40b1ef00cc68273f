// What the engine answers. Times are nanoseconds, and a row is a step's position in its sheet.

/**
 * @typedef {{attempt: number, rank: number, name: string | null}} Place
 * @typedef {{first: number, end: number}} Rows
 * @typedef {{from: number, until: number}} Part
 * @typedef {{first: number, width: number, count: number}} Buckets
 *
 * @typedef {object} Finding
 * @property {string} kind
 * @property {string | null} step_name
 * @property {string} gain  in words, or empty
 * @property {number} attempt
 * @property {number} rank
 * @property {string} ranks
 * @property {string} steps
 * @property {string | null} where
 * @property {string} summary
 * @property {string} advice
 * @property {string | null} holder
 * @property {string | null} counter  of the memory that it holds
 * @property {{thread: string | null, frames: string[]}[]} stacks
 *
 * @typedef {{title: string, notes: string[], tables: string[][][]}} Summary
 *
 * @typedef {object} Overview
 * @property {string} title
 * @property {string} command
 * @property {number} start_ms
 * @property {number} duration_ns
 * @property {string} state
 * @property {{attempt: number, ranks: number[], side?: string}[]} attempts
 * @property {string[]} step_names
 * @property {Finding[]} findings
 * @property {string} nothing_found
 * @property {string[]} alert
 * @property {string[]} notes
 * @property {Summary} memory
 * @property {Summary | null} comparison
 * @property {number} revision
 * @property {number} generation
 *
 * @typedef {{name: string, unit: string, kind: "metric" | "work" | "level" | "change"}} Series
 *
 * @typedef {object} Sheet  one rank's steps of one name
 * @property {number} rows
 * @property {number} typical_ns
 * @property {number} slow_ns
 * @property {boolean} lacks_series
 * @property {string[]} phases  five fixed ones, then scopes
 * @property {Series[]} series
 * @property {[number, number][][]} marks  each finding's rows
 * @property {(number | null)[]} worst_rows  of each finding
 * @property {[number, number][]} warm_up
 * @property {number} suggested_row
 *
 * A key names a step: its number, and "~lap" if the program has counted from the start again.
 * @typedef {object} StripColumns
 * @property {string[]} ends  the keys of the first and the last row that were asked for
 * @property {string[]} keys
 * @property {number[]} peak_rows
 * @property {string[]} peak_keys
 * @property {number[]} peak_ns
 * @property {number[]} peak_phases
 * @property {number[][]} mean_ns  by phase; empty for one that no step has
 * @typedef {Buckets & StripColumns} Strip
 *
 * @typedef {object} Plot
 * @property {number} series
 * @property {number[]} rows
 * @property {(number | null)[]} mean
 * @property {(number | null)[]} min
 * @property {(number | null)[]} max
 * @property {number[]} nonfinite
 *
 * @typedef {{first_rank: number, last_rank: number, own_ns: (number | null)[], busiest: number[]}} Band
 * @typedef {Buckets & {waits_known: boolean, median_ns: number[], bands: Band[]}} Heat
 *
 * @typedef {object} Why
 * @property {number} wall_ns
 * @property {number} typical_ns
 * @property {number} extra_ns
 * @property {number} steps
 * @property {number} slower_steps
 * @property {boolean} has_scopes
 * @property {{path: string, self_ns: number, hidden_ns: number, typical_ns: number, extra_ns: number}[]} scopes
 * @property {number | null} lag_ns
 * @property {{where: string, scope: string, sampled_ns: number, frames: string[]}[]} lines
 * @property {{name: string, value: number, typical: number}[]} metrics
 * @property {{window_ns: number, running_ns: number, run_queue_ns: number} | null} machine
 *
 * @typedef {object} SelectionFacts
 * @property {string} first_key
 * @property {string} last_key
 * @property {number} total_ns
 * @property {number} slowest_row
 * @property {string} slowest_key
 * @property {number} slowest_ns
 * @property {number[]} phase_ns
 * @property {boolean} finished
 * @property {Why | null} why
 * @typedef {Rows & SelectionFacts} Selection
 *
 * Start, duration, label, how many it stands for, kind (closed, never closed, instant), and peak
 * memory or -1.
 * @typedef {[number, number, number, number, number, number]} Slice
 * @typedef {{name: string, kind: string, too_deep: boolean, rows: Slice[][]}} Lane
 *
 * @typedef {object} Timeline
 * @property {number} length
 * @property {number} from
 * @property {number} until
 * @property {boolean} cut_short
 * @property {number} hidden_lanes
 * @property {Lane[]} lanes
 * @property {[string, string, string][]} labels  name, category and args
 *
 * @typedef {object} TreeRow
 * @property {string | null} step_name
 * @property {string} thread
 * @property {string} name
 * @property {string} path
 * @property {string} kind
 * @property {number} depth
 * @property {number} calls
 * @property {number} total_ns
 * @property {number} self_ns
 * @property {number | null} p50_ns
 * @property {number | null} max_ns
 * @property {number | null} device_ns
 * @property {number | null} memory_delta
 * @property {number | null} memory_peak
 * @property {boolean | null} memory_peak_exact
 * @typedef {{rows: TreeRow[], left_out: number, stacks: [number, ...string[]][]}} Tree
 *
 * @typedef {object} Answers
 * @property {Overview} overview
 * @property {string} text_report
 * @property {Sheet} sheet
 * @property {Strip} strip
 * @property {Plot[]} plots
 * @property {Heat} heat
 * @property {Selection} selection
 * @property {Timeline} timeline
 * @property {Tree} tree
 * @property {number} locate
 * @property {number} next_slow
 *
 * @typedef {Record<string, string | number | null | undefined>} Fields
 *
 * @typedef {object} Source
 * @property {<K extends keyof Answers>(what: K, fields: Fields) => Promise<Answers[K] | null>} ask
 * @property {(place: Place) => Selection[] | null} heldSteps  null if it has them all
 * @property {boolean} canFollow
 */

/** @implements {Source} */
export class ServerSource {
  canFollow = true;

  /** @type {Source["ask"]} */
  ask = async (what, fields) => {
    const given = Object.entries(fields).filter(([, value]) => value != null);
    const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
    const response = await fetch(`api/${what}?${query}`).catch(() => {
      throw new Error("stepscope view is not answering.");
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };

  heldSteps() {
    return null;
  }
}

// Run by test_protocol.py, with `node --test`.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import test from "node:test";

import { toResult } from "../clients/web/handwire.js";

const golden = JSON.parse(readFileSync(new URL("../docs/golden.json", import.meta.url)));
const result = toResult(JSON.parse(process.env.RESULT_MESSAGE));

test("a result keeps its keys", () => {
  for (const [key, value] of Object.entries(golden.hands.body)) assert.deepEqual(result[key], value);
});

test("a mask's runs wrap from row to row", () => {
  assert.deepEqual([...result.mask.pixels()], golden.masks.pixels.flat());
  assert.deepEqual([...result.mask.runs()].map(({ length }) => length), [2, 1, 2, 3]);
});

test("pictures are JPEG", async () => {
  for (const picture of [result.color, result.depth]) {
    assert.deepEqual([...new Uint8Array(await picture.arrayBuffer()).slice(0, 2)], [0xff, 0xd8]);
  }
});

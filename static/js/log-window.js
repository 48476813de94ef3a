// Shows a run of consecutive lines out of a log of any length, and slides it as lines arrive or the reader scrolls.

import { renderLine } from "./log-line.js";
import { keepConnected } from "./socket.js";

const PAGE_LINES = 300;
const MOST_LINES = 1500;
const NEAR_EDGE_PX = 600;
const LEAST_LINE_PX = 16;
const REST_MS_A_LINE = 2, MOST_REST_MS = 200;

export class LogWindow {
  first = 1; // the number of the first line shown
  total = 0;
  isFollowing = true;
  isComplete = false;
  isConnected = true;
  trouble = ""; // why the last lines that were asked for could not be read
  unfinished = []; // the lines that are still being drawn, such as progress bars
  #isLive = false; // it was last heard to be still growing
  #marked = 0;
  #podWidth = 0;
  #lastScrollTop = 0;
  #isLoading = false;
  #undrawn = [];
  #rest = null; // a timer
  #generation = 0; // counts jumps, so that an answer for an earlier position is dropped
  #stop = new AbortController();

  /** `source` holds the query parameters that name the log: attempt and pod. */
  constructor(element, jobId, source, onChange) {
    Object.assign(this, { element, jobId, source, onChange });
    element.replaceChildren();
    element.addEventListener("scroll", () => this.#scrolled(), { signal: this.#stop.signal });
    this.disconnect = keepConnected(
      () => `/ws/jobs/${jobId}/log/?${this.query({ after: this.last, tail: PAGE_LINES })}`,
      (message) => this.#received(message),
      () => {
        this.isConnected = false;
        onChange();
      },
    );
  }

  get last() {
    return this.first + this.element.childElementCount - 1;
  }

  query(more = {}) {
    return new URLSearchParams({ ...this.source, ...more });
  }

  close() {
    this.#generation++;
    this.#stop.abort();
    clearTimeout(this.#rest);
    this.disconnect();
  }

  pause() {
    this.isFollowing = false;
    this.onChange();
  }

  async follow() {
    this.isFollowing = true;
    if (this.last < this.total && !(await this.#replace({ tail: PAGE_LINES }))) return;
    this.#scrollTo(this.element.scrollHeight);
    this.onChange();
  }

  /** Bring a line into view and, unless it is only the start that is wanted, mark it. */
  async goTo(number, { mark = true } = {}) {
    this.isFollowing = false;
    this.#row(this.#marked)?.classList.remove("is-marked");
    this.#marked = mark ? number : 0;
    if (!this.#row(number) && !(await this.#replace({ after: Math.max(0, number - 1) }))) return;
    const row = this.#row(number);
    if (row) {
      row.classList.toggle("is-marked", mark);
      const offset = row.getBoundingClientRect().top - this.element.getBoundingClientRect().top;
      if (offset < 0 || offset > this.element.clientHeight - row.offsetHeight || this.first === number) {
        await this.#loadEarlier();
        this.#scrollTo(row.offsetTop - this.element.firstChild.offsetTop - this.element.clientHeight / 3);
      }
    }
    this.onChange();
  }

  #row(number) {
    return this.element.children[number - this.first];
  }

  #received({ lines, unfinished, total, is_complete, more, trouble = "" }) {
    const hasJustEnded = is_complete && this.#isLive;
    this.#isLive = !is_complete;
    this.trouble = trouble;
    Object.assign(this, { total: Math.max(total, this.total), isComplete: is_complete, isConnected: true, unfinished });
    if (is_complete && !more) this.disconnect();
    if (hasJustEnded && !this.isFollowing) this.#loadLater(); // below the reader, who stays in place
    if (lines.length) {
      const goesOn = lines[0].number === this.#undrawn.at(-1)?.number + 1;
      this.#undrawn = goesOn ? [...this.#undrawn, ...lines].slice(-PAGE_LINES) : lines;
    }
    if (!this.#rest) this.#draw(PAGE_LINES);
  }

  // Each drawing is followed by a rest. Of what comes meanwhile, only as much is drawn as can be seen.
  #draw(most) {
    const lines = this.#undrawn.splice(0).slice(-most);
    this.#rest = null;
    this.#scrolled(); // its event may be yet to come, and drawing would undo the reader's move
    if (this.isFollowing && lines.length) {
      if (lines[0].number > this.last + 1) this.#clear(lines[0].number);
      this.#append(lines);
      this.#scrollTo(this.element.scrollHeight);
      const inView = Math.ceil((innerHeight + NEAR_EDGE_PX / 2) / LEAST_LINE_PX);
      this.#rest = setTimeout(() => this.#draw(inView), Math.min(MOST_REST_MS, REST_MS_A_LINE * lines.length));
    }
    this.onChange();
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    const below = scrollHeight - scrollTop - clientHeight;
    const moved = scrollTop - this.#lastScrollTop;
    this.#lastScrollTop = scrollTop;
    if (!clientHeight || !moved) return;
    if (moved < 0 && below > 4 && this.isFollowing) this.pause();
    if (this.isFollowing) return;
    if (scrollTop < NEAR_EDGE_PX) this.#loadEarlier();
    if (below < NEAR_EDGE_PX && moved > 0) this.#loadLater();
    if (below <= 4 && moved > 0 && this.last === this.total) this.follow();
  }

  #scrollTo(top) {
    this.element.scrollTop = top;
    this.#lastScrollTop = this.element.scrollTop; // so that it is not taken for the reader's own scrolling
  }

  async #fetch(parameters) {
    const generation = this.#generation;
    const url = `/api/v1/jobs/${this.jobId}/log/?${this.query({ limit: PAGE_LINES, ...parameters })}`;
    const page = await fetch(url).then((response) => response.json()).catch(() => ({}));
    if (generation !== this.#generation) return null;
    this.trouble = page.detail ?? "";
    if (!page.lines) {
      this.onChange();
      return null;
    }
    this.total = Math.max(this.total, page.total);
    return page.lines;
  }

  async #replace(parameters) {
    this.#generation++;
    const lines = await this.#fetch(parameters);
    if (!lines?.length) return false;
    // Lines may have come by socket meanwhile, and be ahead of this answer.
    if (!(this.isFollowing && this.last >= lines.at(-1).number)) {
      this.#clear(lines[0].number);
      this.#append(lines);
    }
    if (this.isFollowing && this.last < this.total) await this.#loadLater();
    return true;
  }

  async #loadEarlier() {
    if (this.#isLoading || this.first === 1) return;
    this.#isLoading = true;
    const [first, after] = [this.first, Math.max(0, this.first - 1 - PAGE_LINES)];
    const lines = [];
    // An answer is cut short when its lines are long, and these have to reach the ones shown.
    while (after + lines.length < first - 1) {
      const more = await this.#fetch({ after: after + lines.length, limit: first - 1 - after - lines.length });
      if (!more?.length) break;
      lines.push(...more);
    }
    this.#isLoading = false;
    if (lines.at(-1)?.number !== this.first - 1) return;
    this.#keepingPlace(() => this.element.prepend(...this.#render(lines)));
    this.first = lines[0].number;
    while (this.element.childElementCount > MOST_LINES) this.element.lastChild.remove();
    this.onChange();
  }

  async #loadLater() {
    if (this.#isLoading || this.last >= this.total) return;
    this.#isLoading = true;
    const lines = await this.#fetch({ after: this.last });
    this.#isLoading = false;
    if (lines?.[0]?.number <= this.last + 1) this.#append(lines);
    this.onChange();
  }

  #clear(first) {
    this.element.replaceChildren();
    this.first = first;
  }

  #append(lines) {
    this.element.append(...this.#render(lines.filter((line) => line.number > this.last)));
    const surplus = this.element.childElementCount - MOST_LINES;
    if (surplus <= 0) return;
    this.#keepingPlace(() => [...this.element.children].slice(0, surplus).forEach((row) => row.remove()));
    this.first += surplus;
  }

  #keepingPlace(changeTop) {
    const fromBottom = this.element.scrollHeight - this.element.scrollTop;
    changeTop();
    this.#scrollTo(this.element.scrollHeight - fromBottom);
  }

  #render(lines) {
    this.#podWidth = Math.max(this.#podWidth, ...lines.map((line) => line.pod.length));
    this.element.style.setProperty("--pod-width", this.#podWidth);
    this.element.style.setProperty("--digits", Math.max(3, String(this.total).length));
    return lines.map((line) => {
      const row = renderLine(line, `?${this.query()}#L${line.number}`);
      row.classList.toggle("is-marked", line.number === this.#marked);
      return row;
    });
  }
}

// The prefixed cookie wins, since a job's page under the same domain could plant the other.

const cookie = (name) => new RegExp(`(?:^|; )${name}=(\\w+)`).exec(document.cookie)?.[1];

export const csrfToken = () => cookie("__Host-jobdeck_csrf") ?? cookie("jobdeck_csrf");

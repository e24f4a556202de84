// The issuer sends the browser here. This hands its answer to the console, and leaves no code in the history.
sessionStorage.setItem('callback', location.search);
location.replace('../../');
